"""Each primitive that wrap can produce, replayed whole and in parts: its results, and its temporaries."""

import functools
import json
import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from replayed import AMPLE, SMALLEST, Trial, noise
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torchvision.ops import roi_align
from twins import Function

from lowtide.torch.capture.onnx_file import Literal, Node
from lowtide.torch.engine import Settings
from lowtide.torch.replay.elementwise import FUNCTIONS
from lowtide.torch.replay.player import Player
from lowtide.torch.replay.primitives import PRIMITIVES
from lowtide.torch.replay.script import Constants, read_script
from lowtide.torch.replay.steps import Slot
from lowtide.torch.wrap.native_engine import NativeEngine

SOURCES = Path(__file__).parents[2] / "src"

# Large enough that the smallest plans take them in parts.
LINES, IMAGES, VOLUMES = (2, 8, 20001), (2, 8, 161, 131), (1, 8, 37, 31, 35)


def chain(*layers):
    """Puts the layers between two others, so that their operand and their result lie in rings."""
    return nn.Sequential(nn.Tanh(), *(f if isinstance(f, nn.Module) else function(f) for f in layers), nn.Softsign())


def function(body):
    return Function(lambda _, *inputs: body(*inputs))


def outputs_of(layer):
    return Function(lambda self, x: self.layer(x)[0], layer=layer)


def boxes(count):
    corners = noise(count, 2).abs() * 40
    return torch.cat([torch.arange(count)[:, None] % 2, corners, corners + 1 + noise(count, 2, seed=1).abs() * 30], 1)


def rows(count, size):
    return torch.randint(size, (count,), generator=torch.Generator().manual_seed(0))


def attention(x):
    return F.scaled_dot_product_attention(x, x.sin(), x.cos())


def extremes(x):
    return x.amax((0, 2)), x.amin(2), x.argmax(2), x.argmin(2), (1 + x / 1e3).prod(2), (x > 0).sum(2)


def in_float64(x, filters):
    y = F.conv2d(x.double().tanh(), filters.double() / 6, None, (2, 1), 1, (1, 2), groups=2)
    return (y @ filters.double().flatten()[: 2 * y.shape[-1]].view(2, 1, -1, 1) / 9).sin().float()


CASES = {
    "float64": lambda: (function(in_float64), IMAGES, (8, 4, 3, 3)),
    "conv1d": lambda: (chain(nn.Conv1d(8, 9, 5, 2, 7, 2), nn.LeakyReLU(), nn.ConvTranspose1d(9, 7, 4, 3)), LINES),
    "rescaled": lambda: (chain(nn.Conv2d(8, 8, 3), nn.Hardswish(), lambda x: x * 1.5 + 0.25), IMAGES),
    "conv2d": lambda: (chain(nn.Conv2d(8, 8, 3, 1, 1), nn.SiLU(), nn.Conv2d(8, 18, (2, 3), 2, (4, 0), 1, 2)), IMAGES),
    "conv3d": lambda: (chain(nn.Conv3d(8, 16, 3, padding=2, dilation=2, groups=8), nn.MaxPool3d(3, 2, 1)), VOLUMES),
    "large_filters": lambda: (chain(nn.Conv2d(600, 600, 3, groups=3), nn.Conv2d(600, 300, 2)), (1, 600, 5, 4)),
    "large_matrix": lambda: (chain(nn.Linear(700, 1001), nn.GELU(), nn.Linear(1001, 30)), (2, 3, 700)),
    "attention": lambda: (chain(attention), (2, 3, 301, 20)),
    "pools": lambda: (
        chain(nn.AvgPool2d(3, 1, 1, count_include_pad=False), nn.MaxPool2d(2, 1, 1, 2), nn.AvgPool2d(3, 2, 1, True)),
        IMAGES,
    ),
    "resizes": lambda: (
        chain(
            nn.Upsample((120, 140), mode="bicubic"),
            nn.Upsample(scale_factor=1.5, mode="bilinear", align_corners=True),
            nn.Upsample((70, 200)),
        ),
        IMAGES,
    ),
    "borders": lambda: (
        chain(nn.ReflectionPad2d((3, 1, 2, 5)), nn.ReplicationPad2d(2), nn.CircularPad2d((2, 1, 0, 0))),
        IMAGES,
    ),
    "slices": lambda: (
        chain(lambda x: F.pad(torch.cat([x[:, :, 1::2], x[:, :, :80].flip(3)], 1), (2, -1, 3, 3))),
        IMAGES,
    ),
    "reshapes": lambda: (chain(lambda x: x.reshape(4, 131, 4, 161).sin().transpose(1, 2).reshape(-1, 23)), IMAGES),
    "norms": lambda: (
        chain(lambda x: x + 10, nn.BatchNorm2d(8), nn.SiLU(), nn.GroupNorm(2, 8), nn.LogSoftmax(2)),
        IMAGES,
    ),
    "extremes": lambda: (function(lambda x: extremes(x.tanh())), LINES),
    "gather": lambda: (function(lambda x, index: x.tanh()[:, :, index].sin()), LINES, rows(15000, 20001) - 9000),
    "labels": lambda: (function(lambda x, label: F.nll_loss(x.tanh(), label)), LINES, rows(40002, 8).view(2, -1)),
    "order": lambda: (chain(lambda x: x.cumsum(3).topk(70, 3).values), IMAGES),
    "running_sum": lambda: (chain(lambda x: x.cumsum(0) / 100), (60001,)),
    "lstm": lambda: (chain(outputs_of(nn.LSTM(8, 20))), (60, 100, 8)),
    "roi_align": lambda: (
        function(lambda x, chosen: roi_align(x.tanh(), chosen.detach(), (7, 5), 0.5, 2, aligned=True).sin()),
        (2, 64, 50, 60),
        boxes(150),
    ),
}


@functools.cache
def trial_of(name):
    torch.manual_seed(0)
    module, *inputs = CASES[name]()
    return Trial(module, tuple(noise(*x) if isinstance(x, tuple) else x for x in inputs))


@functools.cache
def outcome_of(name, budget):
    return trial_of(name).at(budget)


@functools.cache
def dropout_trial():
    return Trial(
        chain(nn.Conv2d(8, 8, 3, padding=1), nn.Dropout(0.3), nn.Conv2d(8, 8, 3), nn.Dropout2d()), (noise(*IMAGES),)
    )


@pytest.mark.parametrize("budget", [AMPLE, SMALLEST])
@pytest.mark.parametrize("name", CASES)
def test_results_and_temporaries(name, budget):
    outcome_of(name, budget).check(2e-4)


@functools.cache
def dropout_outcome(budget):
    """The library's own kernels give the expected values, since PyTorch draws other masks."""
    trial = dropout_trial()
    trial.expected = trial.run(NativeEngine(trial.captured, Settings(AMPLE)), trial.call(seed=-(2**62) - 12345))
    return trial.at(budget, seed=-(2**62) - 12345)


@pytest.mark.parametrize("budget", [AMPLE, SMALLEST])
def test_dropout_draws_the_masks_of_the_cpu(budget):
    dropout_outcome(budget).check(1e-4)


def test_every_primitive_is_replayed_and_has_been_in_parts():
    descriptor = re.compile(r'const lt_op \w+ = \{\s*\.kind = \w+,\s*\.name = "(\w+)"')
    descriptors = (descriptor.findall(c.read_text()) for c in SOURCES.rglob("*.c"))
    # Capturing refuses sizes that depend on the data, and quantised tensors. Inputs have the model's types.
    beyond_wrap = {"suppress", "true_positions", "integer_product", "pack_integers", "type_check"}
    beyond_wrap |= {"fused_map", "fused_sums", "fused_copy"}  # only the CUDA backend's passes make these
    # A source has no steps, the passes remove two others, and test_wrap_foreign.py replays a foreign call.
    assert set().union(*descriptors) - beyond_wrap - {"source", "detach", "custom_gradient", "foreign"} == set(
        PRIMITIVES
    )
    watches = [outcome_of(name, SMALLEST).watch for name in CASES] + [dropout_outcome(SMALLEST).watch]
    assert set().union(*(watch.primitives for watch in watches)) == set(PRIMITIVES)
    assert set(PRIMITIVES) - set().union(*(watch.in_part for watch in watches)) <= {"iota"}
    assert any(watch.carries for watch in watches)


@pytest.mark.parametrize(
    ("layer", "attributes"),
    [
        (nn.RNN, {"activations": ["ThresholdedRelu", "Elu"]}),
        (nn.GRU, {"activations": ["HardSigmoid", "Softsign", "Sigmoid", "ScaledTanh"], "clip": 0.8}),
        (nn.GRU, {"linear_before_reset": 0, "activations": ["Sigmoid", "LeakyRelu", "Sigmoid", "Affine"]}),
        (nn.LSTM, {"input_forget": 1, "activations": ["Sigmoid", "Relu", "Softplus"] * 2}),
    ],
)
def test_every_cell_is_replayed_as_the_cpu_computes_it(layer, attributes):
    """PyTorch has none of these, so they are written into a captured graph, with lengths and peepholes."""
    trial = Trial(outputs_of(layer(3, 5, bidirectional=True)), (noise(4, 2, 3),))
    nodes = trial.captured.graph.nodes
    node = next(node for node in nodes if node.op == layer.__name__)
    node.attributes.update(attributes)
    node.inputs[4] = "lengths"
    node.inputs.extend(["peepholes"] if layer is nn.LSTM else [])
    for name, values in {"lengths": torch.tensor([4, 2], dtype=torch.int32), "peepholes": noise(2, 15)}.items():
        nodes.insert(0, Node("Constant", name, [], [name], {"value": Literal.of(values)}))
    trial.expected = trial.run(NativeEngine(trial.captured, Settings(AMPLE)), trial.call())
    trial.at(AMPLE).check(1e-4)


def test_every_function_of_an_expression_is_replayed():
    declared = set(re.findall(r"^    LT_FN_(\w+),", (SOURCES / "ops/elementwise/function.h").read_text(), re.MULTILINE))
    named = set(re.findall(r"NAME\(([A-Z0-9_]+)\)", (SOURCES / "ops/elementwise/function.c").read_text()))
    assert declared == named == set(FUNCTIONS)


def test_functions_match_pytorch():
    anywhere = "neg abs sign floor ceil round exp sigmoid tanh erf sin cos tan atan sinh cosh asinh"

    def functions(x, y, i, j):
        unit, positive = x.sigmoid(), x.exp()
        return (
            *(getattr(torch, name)(x) for name in anywhere.split()),
            *(unit.asin(), unit.acos(), unit.atanh(), positive.sqrt(), positive.log(), (positive + 1).acosh()),
            *(F.softplus(x), F.elu(x), F.silu(x), F.hardswish(x), F.gelu(x), F.prelu(x, y[0]), x.relu()),
            *(x - y, x / y, x % y.detach(), x.fmod(y.detach()), positive**y, x.minimum(y), x.maximum(y)),
            *(x < y, x >= y, x.round() == 0, ~(x < 0) ^ (y < 0), (3 * x).long(), x.half().float(), x.double() * 3),
            *(i // j, i % j, i.div(j, rounding_mode="trunc"), i.fmod(j), i & j, i | j, ~i, i * j - i),
        )

    integers = torch.tensor([[-7, -1, 0, 5], [9, 4, -4, 2]]), torch.tensor([2, -3, 4, -2])
    Trial(function(functions), (noise(300, 4), noise(300, 4, seed=1), *integers)).at(AMPLE).check(1e-4)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_ring_wraps_as_it_is_written_and_read(axis):
    """Steps of 3 slices go into a ring of 5, and out of it in steps of 2."""

    def span(lo, hi):
        return [[lo, 0], [hi, 12]] if axis == 0 else [[0, lo], [12, hi]]

    def slot(role):
        return [["role", "word", role], ["name", "uint8", b"x".hex()]]

    copies = [(0, 1, 0, 3), (1, 2, 0, 2), (0, 1, 3, 6), (1, 2, 2, 4), (1, 2, 4, 6)]
    lines = [
        ["node", "source", "float32", [12, 12], [], slot("given")],
        ["node", "reshape", "float32", [12, 12], [0], []],
        ["output", 1, slot("output")],
        ["buffer", 0, "outside", 0, [0, 0], [12, 12]],
        ["buffer", 1, "inside", 0, *span(0, 5)],
        ["buffer", 2, "outside", 1, [0, 0], [12, 12]],
        *(["copy", source, target, *span(lo + at, hi + at)] for at in (0, 6) for source, target, lo, hi in copies),
    ]
    script = read_script("\n".join(map(json.dumps, lines)).encode(), Constants(torch.device("cpu")))
    assert any(step.target.wrap for step in script.forward) and any(step.operands[0].wrap for step in script.forward)
    player = Player(script)
    player.play(script.forward, {Slot("given", "x"): noise(12, 12)})
    assert torch.equal(player.take("output")["x"], noise(12, 12))


class OnlyOn(TorchDispatchMode):
    """Fails for any operator that takes or gives a tensor elsewhere, or that would wait for the device."""

    def __init__(self, device):
        super().__init__()
        self.device, self.operators = device, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags)
        assert not waits, operator
        result = operator(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves((args, kwargs, result)) if isinstance(leaf, torch.Tensor)]
        assert {tensor.device.type for tensor in tensors} <= {self.device}, operator
        self.operators += 1
        return result


@pytest.mark.parametrize("name", [*CASES, "dropout"])
def test_playing_stays_on_the_device_and_reads_nothing_back(name):
    """Meta tensors have no memory and no values, so reading one would fail."""
    trial = dropout_trial() if name == "dropout" else trial_of(name)
    budget = AMPLE if name == "lstm" else SMALLEST  # its many tiles would each go through all steps of time
    engine, call = trial.engine(budget, "meta"), trial.call(device="meta")
    seeds = [None if seed is None else seed.to("meta") for seed in trial.seeds]
    trial.script_of(engine, call)  # sends the constants
    with OnlyOn("meta") as mode:
        outputs, token = engine.forward(call)
        gradients = engine.backward(call, token, seeds)
    assert mode.operators
    assert [y.shape for y in outputs] == [port.shape for port in trial.captured.outputs]
    assert [gradient is not None for gradient in gradients] == call.wanted
