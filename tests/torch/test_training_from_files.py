"""`lowtide train` moves what PyTorch would move, or refuses the file, whichever exporter wrote it."""

import copy
import math
import warnings

import onnx
import pytest
import torch
import torch.nn.functional as F
from runner import Runner
from safetensors.torch import load_file
from torch import nn
from training import Course

import lowtide.torch

FOR_TRAINING = {"dynamo": False, "training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}


class Net(nn.Module):
    def __init__(self, function, buffers=None, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(part) if isinstance(part, torch.Tensor) else part)
        for name, buffer in (buffers or {}).items():
            self.register_buffer(name, buffer)

    def forward(self, x):
        return self.function(self, x)


def by_pytorch(**options):
    def export(model, args, path):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(model, args, path, verbose=False, **options)

    return export


def stripped(model, args, path):
    """Exports the model without its metadata, as a simplifier leaves it."""
    dynamo(model, args, path)
    file = onnx.load(path)
    for part in (file.graph, *file.graph.node):
        part.ClearField("metadata_props")
    onnx.save(file, path)


traced, legacy, dynamo = by_pytorch(**FOR_TRAINING), by_pytorch(dynamo=False), by_pytorch()


class Trial:
    """One epoch of SGD, by lowtide from a file and by PyTorch."""

    def __init__(self, folder, export, model, shape, exported_batch=None, batch=None):
        self.x, self.model = torch.randn(shape), model
        self.batch = batch or exported_batch or len(self.x)
        example = torch.randn(exported_batch or len(self.x), *shape[1:])
        export(model, (example,), folder / "model.onnx")
        self.y = torch.cat([torch.randn_like(copy.deepcopy(model)(x)) for x in self.x.split(self.batch)])
        self.course = Course(
            Runner(folder), folder / "model.onnx", self.x.numpy(), self.y.numpy(), "--batch", self.batch
        )
        values = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(folder / "model.onnx").graph.initializer}
        statistics = {name: torch.tensor(value) for name, value in values.items() if "running" in name}
        model.load_state_dict(statistics, strict=False)  # tracing has moved them

    def assert_agrees(self, *options):
        model = copy.deepcopy(self.model)
        optimizer = torch.optim.SGD(model.parameters(), 0.1, weight_decay=0.1)
        for x, y in zip(self.x.split(self.batch), self.y.split(self.batch), strict=True):
            optimizer.zero_grad()
            F.mse_loss(model(x), y).backward()
            optimizer.step()
        result = self.course.train("--weight-decay", 0.1, *options)
        assert (result.status, result.stderr) == (0, "")
        expected = {name: tensor for name, tensor in model.state_dict().items() if tensor.is_floating_point()}
        torch.testing.assert_close(load_file(self.course.saved), expected, rtol=1e-4, atol=1e-5)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


# ---- Roles ----


@pytest.mark.parametrize(("export", "layer"), [(lowtide.torch.export, nn.LSTM), (traced, nn.GRU), (traced, nn.LSTM)])
def test_recurrent_layers(tmp_path, export, layer):
    rnn = layer(4, 3, 2, batch_first=True, bidirectional=True)
    model = Net(lambda m, x: m.head(m.rnn(x)[0][:, -1]), rnn=rnn, head=nn.Linear(6, 2))
    Trial(tmp_path, export, model, (6, 5, 4), exported_batch=3).assert_agrees()


def test_a_recurrent_layer_takes_another_batch_size(tmp_path):
    model = Net(lambda m, x: m.rnn(x)[0], rnn=nn.GRU(4, 3, batch_first=True))
    Trial(tmp_path, lowtide.torch.export, model, (7, 5, 4), exported_batch=2, batch=4).assert_agrees()


def with_odd_names():
    return Net(
        lambda m, x: m.fc(x - m.centre) * m.gamma + m.cls_token,
        {"centre": torch.rand(4)},
        fc=nn.Linear(4, 4),
        gamma=torch.rand(4),
        cls_token=torch.rand(4),
    )


@pytest.mark.parametrize("export", [lowtide.torch.export, dynamo])
def test_stated_roles_need_no_options(tmp_path, export):
    Trial(tmp_path, export, with_odd_names(), (3, 4)).assert_agrees()


def test_names_mean_nothing_in_a_file_of_lowtides(tmp_path):
    model = Net(
        lambda m, x: (x + m.val_1) * m.running_var * m.class_weight,
        {"class_weight": torch.rand(4)},
        val_1=torch.rand(()),
        running_var=torch.rand(4),
    )
    Trial(tmp_path, lowtide.torch.export, model, (3, 4)).assert_agrees()


def test_doubts_are_refused_until_they_are_settled(tmp_path):
    trial = Trial(tmp_path, traced, with_odd_names(), (3, 4))
    trial.course.train().assert_refused(3, "'centre'", "'gamma'", "'cls_token'", "--freeze", "--unfreeze")
    trial.course.train("--freeze", "centre", "--unfreeze", "gamma").assert_refused(3, "whether 'cls_token' is")
    trial.course.train("--unfreeze", "beta").assert_refused(2, "--unfreeze 'beta' matches no weight")
    plan = trial.course.plan()
    assert (plan.status, plan.stderr.count("'centre'")) == (0, 1)
    trial.assert_agrees("--unfreeze", "*", "--freeze", "centre")
    trial.model.cls_token.requires_grad_(False)
    trial.assert_agrees("--freeze", "*", "--unfreeze", "fc.*", "--unfreeze", "gamma")


def test_a_tensor_that_no_gradient_reaches_is_in_no_doubt(tmp_path):
    model = Net(lambda m, x: m.fc(x) * (x > m.threshold), {"threshold": torch.rand(4)}, fc=nn.Linear(4, 4))
    Trial(tmp_path, traced, model, (3, 4)).assert_agrees()


def test_the_buffers_of_a_frozen_norm_are_not_taken_for_weights(tmp_path):
    buffers = {name: torch.rand(4) + 1 for name in ("weight", "bias", "running_mean", "running_var")}
    norm = Net(lambda m, x: (x - m.running_mean) / m.running_var.sqrt() * m.weight + m.bias, buffers)
    trial = Trial(tmp_path, traced, nn.Sequential(nn.Linear(4, 4), norm), (3, 4))
    trial.course.train().assert_refused(3, "'1.weight', '1.bias'")
    trial.assert_agrees("--freeze", "1.*")


def equal_norms(affine=True):
    return nn.Sequential(nn.LayerNorm(6), nn.Conv2d(2, 2, 1), nn.LayerNorm(6, elementwise_affine=affine))


def conv_and_norm():
    return nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)).eval()


@pytest.mark.parametrize(
    ("export", "make"),
    [
        (dynamo, equal_norms),
        (dynamo, lambda: equal_norms(affine=False)),
        (dynamo, conv_and_norm),
        (dynamo, lambda: nn.Sequential(nn.Conv2d(2, 2, 1), nn.PReLU(2))),
        (stripped, equal_norms),
        (stripped, conv_and_norm),
        (stripped, lambda: nn.Linear(6, 6)),
        (legacy, conv_and_norm),
        (legacy, lambda: nn.GroupNorm(1, 2)),
        (legacy, lambda: nn.Linear(6, 6)),
    ],
)
def test_merged_and_folded_weights_are_refused(tmp_path, export, make):
    course = Trial(tmp_path, export, make(), (3, 2, 6, 6)).course
    course.train("--unfreeze", "*").assert_refused(3, "folded", "lowtide.torch.export")


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda m, x: (y := m.fc(x)) * y.detach(), "dropped a detach()"),
        (lambda m, x: m.fc(x) * m.decay.mul_(0.9), "each forward pass changes 'decay'"),
    ],
)
def test_what_the_dynamo_exporter_has_left_out_is_refused(tmp_path, function, words):
    model = Net(function, {"decay": torch.rand(4)}, fc=nn.Linear(4, 4))
    Trial(tmp_path, dynamo, model, (3, 4)).course.train().assert_refused(3, words, "lowtide.torch.export")


def test_a_number_is_a_constant_to_the_dynamo_exporter(tmp_path):
    model = Net(lambda m, x: m.fc(x).softmax(1) * 0.5, fc=nn.Linear(4, 2))
    Trial(tmp_path, dynamo, model, (3, 4)).assert_agrees()


def test_folded_weights_may_be_frozen(tmp_path):
    model = nn.Sequential(conv_and_norm(), nn.Conv2d(2, 2, 1)).eval()
    trial = Trial(tmp_path, legacy, model, (3, 2, 6, 6))
    F.mse_loss(model(trial.x), trial.y).backward()
    found = torch.from_numpy(trial.course.weights("--freeze", "onnx::*")["1.weight"])
    torch.testing.assert_close(found, model[1].weight - 0.1 * model[1].weight.grad)


@pytest.mark.parametrize("export", [legacy, lowtide.torch.export])
def test_equal_weights_stay_apart(tmp_path, export):
    Trial(tmp_path, export, equal_norms(), (3, 2, 6, 6)).assert_agrees()


@pytest.mark.parametrize("export", [traced, dynamo])
def test_a_shared_layer_is_trained_as_one(tmp_path, export):
    model = Net(lambda m, x: m.conv(m.conv(x).tanh()), conv=nn.Conv2d(2, 2, 1))
    Trial(tmp_path, export, model, (3, 2, 6, 6)).assert_agrees()


def test_eval_trains_as_the_module_in_evaluation_mode_does(tmp_path):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
    trial = Trial(tmp_path, lowtide.torch.export, model, (6, 4))
    model.eval()
    trial.assert_agrees("--eval")


# ---- Batches of another size ----


def ordinary():
    def forward(m, x):
        y = m.body(x)
        y = torch.cat(
            [y * m.gate(y.mean((2, 3), keepdim=True)).sigmoid(), F.interpolate(F.max_pool2d(y, 2), scale_factor=2)], 1
        )
        return m.head(F.avg_pool2d(y, 2).view(-1, 72) + y[:, :2].flatten(1))

    layers = (nn.BatchNorm2d(4), nn.ReLU6(), nn.GroupNorm(2, 4), nn.GELU(), nn.PReLU(4), nn.InstanceNorm2d(4))
    return Net(forward, body=nn.Sequential(nn.Conv2d(2, 4, 1), *layers), gate=nn.Conv2d(4, 4, 1), head=nn.Linear(72, 3))


@pytest.mark.parametrize(("exported", "batch"), [(4, 4), (1, 3), (2, 5)])
def test_an_ordinary_trace_takes_any_batch(tmp_path, exported, batch):
    Trial(tmp_path, traced, ordinary(), (7, 2, 6, 6), exported, batch).assert_agrees()


def test_lowtides_exporter_knows_which_constants_hold_the_batch_size(tmp_path):
    model = Net(lambda m, x: 0.5 * (y := m.fc(x)) - y.sum(0) / len(x), fc=nn.Linear(4, 4))
    Trial(tmp_path, lowtide.torch.export, model, (7, 4), 4).assert_agrees()


WITH_THE_SIZE = {
    "divides": lambda y: y / len(y),
    "divides by one less": lambda y: y - y.sum(0) / (len(y) - 1),
    "logarithm": lambda y: y * math.log(1 + len(y)),
    "threshold": lambda y: y * (y > 1 / len(y)),
    "half": lambda y: y - y[: len(y) // 2].mean(0),
    "last": lambda y: y - y[len(y) - 1],
    "rows": lambda y: y.view(len(y), -1).softmax(1).view(-1, 4),
    "columns": lambda y: y.view(-1, 4 * len(y)).softmax(1).view(-1, 4),
    "loop": lambda y: y + sum(y[i] for i in range(len(y))),
}


@pytest.mark.parametrize("name", WITH_THE_SIZE)
def test_a_trace_that_may_hold_its_batch_size_takes_no_other(tmp_path, name):
    model = Net(lambda m, x: WITH_THE_SIZE[name](m.fc(x)), fc=nn.Linear(4, 4))
    trial = Trial(tmp_path, traced, model, (8, 4), 4)
    trial.assert_agrees()
    for batch in (8, 2):
        trial.course.train("--batch", batch).assert_refused(3, "exported for batches of 4", f"one of {batch}")


def test_a_trace_of_one_sample_does_not_join_its_samples(tmp_path):
    model = Net(lambda m, x: WITH_THE_SIZE["rows"](m.fc(x)), fc=nn.Linear(4, 4))
    Trial(tmp_path, traced, model, (4, 4), 1, 4).course.train().assert_refused(3, "does not follow the batch")
