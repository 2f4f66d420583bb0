"""`export` and `capture` as a whole: files, names, structures, modes, and what is refused."""

import copy
import dataclasses
import os
import pickle
import random
from collections import OrderedDict, defaultdict, namedtuple

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from exported import Function, Trainer, compare, differences, noise, run_in_onnx_runtime
from runner import Runner
from safetensors.torch import load_file
from torch import nn

from lowtide import ResourceError, UsageError
from lowtide.torch import CaptureError, export
from lowtide.torch.capture import capture, onnx_file
from lowtide.torch.capture.tracing import named_tensors
from lowtide.torch.structure import flatten

IMAGES, ROWS = noise(4, 2, 6, 6), noise(3, 4)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.fixed, self.head = nn.BatchNorm2d(4), nn.Linear(64, 3)
        self.register_buffer("gain", torch.full((2, 1, 1), 0.5))

    def forward(self, image):
        x = self.fixed(self.stem(image * self.gain))
        return self.head(x.view(x.size(0), -1))


def test_the_command_runs_a_file(tmp_path):
    model, path = Classifier().eval(), tmp_path / "new" / "model.onnx"
    export(model, IMAGES, path)
    onnx.checker.check_model(path, full_check=True)
    assert [file.name for file in path.parent.iterdir()] == ["model.onnx"]
    found = Runner(tmp_path).run(path, {"image": IMAGES.numpy()}).outputs["output"]
    torch.testing.assert_close(torch.from_numpy(found), model(IMAGES))
    assert {"stem.0/Conv", "head/Gemm"} <= {node.name for node in onnx.load(path).graph.node}


def test_the_command_trains_a_file_as_pytorch_would(tmp_path):
    """With a layer in eval mode, a frozen weight, a buffer, and a last batch that is short."""
    model, runner, x, y = Classifier(), Runner(tmp_path), noise(7, 2, 6, 6), noise(7, 3)
    model.fixed.eval()
    model.stem[0].weight.requires_grad_(False)
    export(model, (IMAGES,), tmp_path / "model.onnx")
    words = [*runner.arguments(tmp_path / "model.onnx", x.numpy()), "--target", runner.save(y.numpy())]
    options = ["--loss", "mse", "--optimizer", "sgd", "--lr", 0.1, "--epochs", 1, "--json"]
    result = runner.call("train", *words, *options, "--save", tmp_path / "trained.safetensors")
    assert len(result.report["losses"]) == 2
    assert result.stderr == ""
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for batch, target in zip(x.split(4), y.split(4), strict=True):
        optimizer.zero_grad()
        F.mse_loss(model(batch), target).backward()
        optimizer.step()
    expected = {name: tensor for name, tensor in model.state_dict().items() if tensor.is_floating_point()}
    torch.testing.assert_close(load_file(tmp_path / "trained.safetensors"), expected)


def test_nothing_is_run_at_full_size(tmp_path):
    shape = (1, 2, 200_000, 200_000)
    export(nn.Conv2d(2, 4, 3, padding=1), torch.empty(shape, device="meta"), tmp_path / "model.onnx")
    declared = onnx.load(tmp_path / "model.onnx").graph.output[0].type.tensor_type.shape.dim
    assert [size.dim_value for size in declared] == [1, 4, *shape[2:]]


def test_weights_beyond_the_limit_lie_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_file, "MAX_MESSAGE_BYTES", 4000)
    monkeypatch.setattr(onnx_file, "CHUNK_BYTES", 100)
    model = nn.Conv2d(2, 80, 3).to(memory_format=torch.channels_last)
    export(model, IMAGES, tmp_path / "model.onnx")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    torch.testing.assert_close(run_in_onnx_runtime(tmp_path / "model.onnx", [IMAGES])[0], model(IMAGES))


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model.onnx").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ResourceError, match=r"model\.onnx: .* No space left"):
        export(nn.Linear(4, 2), ROWS, tmp_path / "model.onnx")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"model.onnx": "old"}


def test_a_module_on_the_meta_device_is_captured_without_weights(tmp_path):
    with torch.device("meta"):
        model = nn.Linear(4096, 4096)
    x = torch.empty(1, 4096, device="meta")
    assert capture(model, (x,)).model_source().bytes < 2**20
    with pytest.raises(CaptureError, match="meta device"):
        export(model, x, tmp_path / "model.onnx")


def test_names(tmp_path):
    class Named(nn.Module):
        def forward(self, left, extras, *, scale):
            return {"sum": left + extras["right"], "parts": [left * scale, -left]}

    def names(**options):
        export(Named(), (ROWS, {"right": ROWS}), tmp_path / "model.onnx", kwargs={"scale": 2}, **options)
        graph = onnx.load(tmp_path / "model.onnx").graph
        return [port.name for port in (*graph.input, *graph.output)]

    assert names() == ["left", "extras_right", "sum", "parts_0", "parts_1"]
    assert names(input_names=["sum", "b"], output_names=["left", "d", "e"]) == ["sum", "b", "left", "d", "e"]
    with pytest.raises(UsageError, match="a name for each"):
        names(input_names=["a"])
    with pytest.raises(UsageError, match="must differ"):
        names(input_names=["a", "sum"])


# ---- Structures ----

Pair = namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    value: torch.Tensor
    label: str


@dataclasses.dataclass
class ModelOutput(OrderedDict):
    """As in transformers: the fields that are not None are also entries."""

    logits: torch.Tensor = None
    hidden: tuple = None

    def __post_init__(self):
        self.update({name: value for name, value in vars(self).items() if value is not None})

    def __setitem__(self, key, value):
        super().__setitem__(key, value)
        super().__setattr__(key, value)


def test_results_keep_their_structure(tmp_path):
    def nested(layer, x):
        y = layer(x)
        grouped = defaultdict(list, a=[x, None, 1.5])
        return Pair(y, y), Record(-y, "z"), ModelOutput(y + 1), grouped, y.max(1), OrderedDict(b=layer.bias.clone())

    model = Function(nested, nn.Linear(4, 2))
    assert differences(compare(model, (ROWS,), tmp_path)) == {}
    captured = capture(model, (ROWS,))
    pair, record, output, grouped, best, _ = captured.rebuild([torch.ones(()) * i for i in range(6)], [ROWS])
    assert pair.first is pair.second
    assert (record.value, record.label) == (1, "z")
    assert (output.logits, list(output), output.hidden) == (2, ["logits"], None)
    assert grouped["a"][0] is ROWS and grouped["a"][1:] == [None, 1.5] and grouped["other"] == []
    assert (best.values, best.indices) == (3, 4)


def test_structures_compare_by_their_constants():
    class Options:
        def __init__(self, value):
            self.value = value

    def key(value):
        return flatten({"x": ROWS, "option": value})[1]

    values = [1, True, 1.0, 2, None, [1], (1,), Options(1), Options(2), np.zeros(2), np.ones(2), {1}, {2}]
    assert len(set(map(key, values))) == len(values)
    assert [key(value) for value in values] == [key(value) for value in copy.deepcopy(values)]


def test_a_tensor_passed_twice_is_two_inputs(tmp_path):
    export(Function(torch.sub), (ROWS, ROWS), tmp_path / "model.onnx")
    torch.testing.assert_close(run_in_onnx_runtime(tmp_path / "model.onnx", [ROWS, 2 * ROWS])[0], -ROWS)


def test_a_weight_with_several_names_is_one_weight():
    model = Function(lambda a, b, x: b(a(x)) @ model.listed[0], nn.Linear(4, 4), nn.Linear(4, 4))
    model.layers[1].weight = model.layers[0].weight
    model.listed = [model.layers[0].weight]
    captured = capture(model, (ROWS,))
    assert list(captured.weights) == ["layers.0.weight", "layers.0.bias", "layers.1.bias"]
    with Trainer(captured, named_tensors(model)) as trainer:
        trainer.forward([ROWS])
        trainer.backward({0: torch.ones(3, 4)})
    model(ROWS).sum().backward()
    torch.testing.assert_close(trainer.gradients["layers.0.weight"], model.listed[0].grad)


# ---- State ----


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop = nn.BatchNorm1d(4, momentum=None), nn.Dropout(0)
        self.register_buffer("average", torch.ones(4))
        self.register_buffer("order", torch.tensor([1, 0, 3, 2]), persistent=False)
        self.offset, self.calls, self.seen = torch.arange(4.0), 0, []

    def forward(self, x):
        self.calls += 1
        self.seen.append(x)
        self.last = self.drop(self.norm(x))[:, self.order] - self.average + self.offset
        self.average = 0.9 * self.average + 0.1 * x.detach().mean(0)
        return self.last


def test_the_module_is_left_as_it_was(tmp_path):
    model = Stateful()
    before, generator, tensors = pickle.loads(pickle.dumps(model)), torch.get_rng_state(), named_tensors(model)
    captured = capture(model, (ROWS,))
    assert (model.calls, model.seen, model.norm.momentum, hasattr(model, "last")) == (0, [], None, False)
    assert "forward" not in vars(model.norm) and torch.equal(torch.get_rng_state(), generator)
    assert all(tensor is tensors[name] for name, tensor in named_tensors(model).items())
    torch.testing.assert_close(named_tensors(model), named_tensors(before))
    assert captured.assigned == ["calls", "seen", "last"]
    assert (set(captured.input_buffers), captured.increments) == (
        {"order", "norm.num_batches_tracked"},
        {"norm.num_batches_tracked": 1},
    )
    assert differences(compare(model, (ROWS,), tmp_path)) == {}


def test_the_module_keeps_its_own_containers():
    model, log = Function(lambda x: log["seen"].append(x) or -x), {"seen": []}
    model.log = log
    assert capture(model, (ROWS,)).assigned == ["log"]
    assert model.log is log and log == {"seen": []}


def test_a_file_cannot_change_other_buffers(tmp_path):
    with pytest.raises(CaptureError, match=r"(?s)changes a buffer.*wrap.*in 'layers.0'"):
        export(Function(lambda m, x: m(x), nn.BatchNorm1d(4, momentum=None)), ROWS, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_dependencies_follow_gradients():
    model = Function(lambda m, a, b: (m(a.detach()), a * (b > 0), m(b).argmax()), nn.Linear(4, 2))
    assert capture(model, (ROWS, ROWS)).depends == [{"layers.0.weight", "layers.0.bias"}, {"input_0"}, set()]


def test_random_layers():
    def draws(x):
        path = x.new_empty(len(x), 1, 1, 1).bernoulli_(0.8).div_(0.8)
        return F.dropout(x, 0.3), F.dropout2d(x, 0.3), x * path, torch.rand_like(x), x + 2 * torch.randn_like(x)

    x = torch.ones(500, 4, 2, 2)
    model = Function(lambda x: (*draws(x), F.alpha_dropout(torch.randn_like(x), 0.3, True)))
    captured = capture(model, (x,))
    with Trainer(captured, {}) as trainer:
        found, again = trainer.forward([x]), trainer.forward([x])
        trainer.backward({0: x, 1: x, 2: x})
    assert captured.random
    torch.manual_seed(0)
    for y, other, expected in zip(found, again, model(x), strict=True):
        assert not torch.equal(y, other)
        torch.testing.assert_close(torch.std_mean(y), torch.std_mean(expected), rtol=0, atol=0.1)
    assert found[1].std((2, 3)).max() == found[2].std((1, 2, 3)).max() == 0
    torch.testing.assert_close(trainer.gradients["input_0"], sum(again[:3]))


@pytest.mark.parametrize("around", [False, True])
def test_autocast(around, tmp_path):
    def mixed(conv, norm, linear, x):
        with torch.autocast("cpu", torch.bfloat16):
            y = norm(conv(x)).relu()
            with torch.autocast("cpu", enabled=False):
                exact = linear(y.float())
            return y, exact, linear(y).softmax(1), F.mse_loss(y, exact), y @ exact

    torch.manual_seed(0)
    model = Function(mixed, nn.Conv2d(2, 3, 3, bias=False), nn.BatchNorm2d(3), nn.Linear(4, 4))
    with torch.autocast("cpu", torch.bfloat16, enabled=around):
        assert (
            differences(compare(nn.Sequential(nn.Conv2d(2, 2, 1, bias=False), model), (IMAGES,), tmp_path), 0.05) == {}
        )


# ---- Refusals ----


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.view_as(x)

    @staticmethod
    def backward(_, gradient):
        return -gradient


class Hidden(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = {"a": nn.Linear(4, 2)}

    def forward(self, x):
        return self.heads["a"](x)


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Exotic(nn.Module):
    def forward(self, x):
        a = torch.linalg.inv(x[:, :3])
        return a.lgamma(), torch.fft.rfft(x).abs()


class Scaling(nn.Module):
    def forward(self, x):
        x[0] *= 2
        return x + 1


def hooked(layer, x):
    y = layer(x)
    y.register_hook(torch.neg)
    return y


REFUSED = {
    "plain dict": (Hidden(), ["'heads['a'].weight'", "nn.ModuleDict", 'return self.heads["a"](x)']),
    "branch": (Branching(), ["depends on a tensor's contents", "torch.where", "if x.sum() > 0"]),
    "operators": (Exotic(), ["linalg_inv", "a = torch.linalg.inv", "lgamma", "with complex tensors"]),
    "input": (Scaling(), ["input 'input' is changed", "x[0] *= 2"]),
    "in-place layer": (nn.ReLU(inplace=True), ["inplace=False"]),
    "size": (Function(lambda x: x[x > 0].sum()), ["index gives a size"]),
    "number": (Function(lambda x: x / x.max().item()), ["item gives"]),
    "numpy": (Function(lambda x: torch.from_numpy(x.numpy())), ["depends on a tensor's contents"]),
    "custom backward": (Function(Reversed.apply), ["Reversed has its own backward()", "detach()"]),
    "hook": (Function(hooked, nn.Linear(4, 2)), ["hook", "y.register_hook"]),
    "ambiguous resize": (Function(lambda x: nn.Upsample(scale_factor=2.2)(x[None])), ["disagree", "size="]),
    "ambiguous filter": (
        Function(lambda x: F.interpolate(x[None, None], scale_factor=1.1, mode="bicubic")),
        ["disagree", "size="],
    ),
    "lazy": (nn.LazyLinear(2), ["call the module once"]),
    "wrong shape": (nn.Linear(5, 2), ["forward() raised RuntimeError"]),
}


@pytest.mark.parametrize(("part", "words"), REFUSED.values(), ids=REFUSED)
def test_refusals_name_the_place_and_the_way_round(part, words, capfd):
    with pytest.raises(CaptureError) as refusal:
        capture(nn.Sequential(OrderedDict(part=part)), (ROWS,))
    for word in ["in 'part'", *words]:
        assert word in str(refusal.value).replace("'part.heads", "'heads")
    assert capfd.readouterr() == ("", "")


def test_draws_in_python_are_refused():
    state = random.getstate()
    with pytest.raises(CaptureError, match=r"torch\.rand"):
        capture(Function(lambda x: x * random.random()), (ROWS,))
    assert random.getstate() == state


def test_sync_batch_norm_is_refused_among_processes(monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda _: 2)
    with pytest.raises(CaptureError, match=r"(?s)SyncBatchNorm exchanges.*in '0'"):
        capture(nn.Sequential(nn.SyncBatchNorm(4)), (ROWS,))


def test_what_would_only_train_wrongly_is_exported_for_inference(tmp_path):
    model = nn.Sequential(Function(Reversed.apply), Hidden()).eval()
    export(model, ROWS, tmp_path / "model.onnx")
    torch.testing.assert_close(run_in_onnx_runtime(tmp_path / "model.onnx", [ROWS])[0], model(ROWS))
