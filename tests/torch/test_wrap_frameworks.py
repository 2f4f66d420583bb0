"""torch.compile and the usual training frameworks drive a wrapped module, and get what they get from PyTorch."""

import copy
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader
from twins import assert_same, gradients_of, images, learn, runs_in_lowtide, small_net

from lowtide import BudgetError, UsageError
from lowtide.torch import wrap


@pytest.fixture(scope="module")
def backend():
    """Loads the entry point as PyTorch would from an installed package."""
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    return EntryPoint("lowtide", project["entry-points"]["torch_dynamo_backends"]["lowtide"], "").load()


def test_compile_gives_a_wrapped_module(backend):
    model, x = small_net(), images()
    reference, net = copy.deepcopy(model), torch.compile(model, backend=backend, options={"budget": "16M"})
    assert_same((y := learn(net, x), gradients_of(model)), (learn(reference, x), gradients_of(reference)))
    assert runs_in_lowtide(y) and list(net.state_dict()) == list(torch.compile(model, backend="eager").state_dict())
    with pytest.raises(BudgetError):
        torch.compile(model, backend=backend, options={"budget": 1024})(x)
    assert not runs_in_lowtide(torch.compile(model, backend="eager")(x))


def test_compile_takes_a_function_and_works_in_place(backend):
    model, x = small_net().eval(), images()
    expected = model(x)
    found = torch.compile(lambda x, shift: model(x) + shift, backend=backend)(x, shift=0)
    model.compile(backend=backend)
    assert runs_in_lowtide(found) and runs_in_lowtide(model(x))
    assert_same((found, model(x)), (expected, expected))


@pytest.mark.parametrize("given", [{"options": {"bugdet": 1}}, {"fullgraph": True}, {"mode": "max-autotune"}], ids=str)
def test_compile_refuses_what_it_would_ignore(given, backend):
    with pytest.raises(UsageError, match="the backend"):
        torch.compile(small_net(), backend=backend, **given)


def samples():
    generator = torch.Generator().manual_seed(0)
    return [{"x": torch.rand(3, 9, 9, generator=generator), "labels": index % 2} for index in range(8)]


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = small_net()

    def forward(self, x, labels=None):
        scores = self.body(x).mean((2, 3))
        return {"loss": F.cross_entropy(scores, labels), "logits": scores}


def trains_alike(make, train, tolerance=1e-4):
    """The same weights come out, and a budget that is too small shows that lowtide has done the work."""
    models = make(), make()
    train(wrap(models[0], "16M"))
    train(models[1])
    assert_same(*(model.state_dict() for model in models), tolerance)
    with pytest.raises(BudgetError):
        train(wrap(make(), 1024))


def test_lightning(every_segment, tmp_path):
    lightning = pytest.importorskip("lightning")

    class Annealed(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.body = small_net()

        def forward(self, x):
            return self.body(x).mean((2, 3)) * (1 + self.current_epoch)

        def training_step(self, batch, index):
            loss = F.cross_entropy(self(batch["x"]), batch["labels"])
            self.log("loss", loss, batch_size=4)
            return loss

        def validation_step(self, batch, index):
            self.log("mean", self(batch["x"]).mean(), batch_size=4)

        def configure_optimizers(self):
            return torch.optim.SGD(self.body.parameters(), 0.1)

    def train(net):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(max_epochs=3, accelerator="cpu", default_root_dir=tmp_path, **quiet)
        trainer.fit(net, DataLoader(samples(), 4), DataLoader(samples(), 4))

    trains_alike(Annealed, train)


def test_accelerate_with_mixed_precision():
    accelerate = pytest.importorskip("accelerate")

    def train(net):
        accelerator = accelerate.Accelerator(mixed_precision="bf16", cpu=True)
        net, optimizer, batches = accelerator.prepare(
            net, torch.optim.SGD(net.parameters(), 0.1), DataLoader(samples(), 4)
        )
        for batch in batches:
            optimizer.zero_grad()
            accelerator.backward(net(**batch)["loss"])
            optimizer.step()
        net = accelerator.unwrap_model(net, keep_fp32_wrapper=False)
        assert runs_in_lowtide(net(**batch)["loss"]) == hasattr(net, "_lowtide_driver")

    try:
        trains_alike(Classifier, train, tolerance=2e-2)
    finally:
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


def test_the_trainer_of_transformers(tmp_path):
    transformers = pytest.importorskip("transformers")

    def make():
        torch.manual_seed(0)
        config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], layer_type="basic")
        return transformers.ResNetForImageClassification(config)

    def train(net):
        options = {"optim": "sgd", "learning_rate": 0.01, "use_cpu": True, "report_to": [], "disable_tqdm": True}
        arguments = transformers.TrainingArguments(tmp_path, per_device_train_batch_size=4, max_steps=3, **options)
        data = [{"pixel_values": sample["x"].repeat(1, 4, 4), "labels": sample["labels"]} for sample in samples()]
        trainer = transformers.Trainer(net, arguments, train_dataset=data, eval_dataset=data)
        trainer.train()
        assert trainer.evaluate()["eval_loss"] > 0

    trains_alike(make, train, tolerance=1e-3)
