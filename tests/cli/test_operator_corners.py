"""What the onnx package's node tests leave out: random settings, old opsets, other types and empty tensors."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from runner import make_model
from single_node import Node, floats, ints, normal

RNG = np.random.default_rng(0)
X = normal(RNG, 2, 4, 5, 6)
SCALE, SHIFT = normal(RNG, 4), normal(RNG, 4)
KERNEL = normal(RNG, 4, 4, 3, 3)
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.mark.parametrize("seed", range(40))
def test_filtered_resize(lowtide, seed):
    rng = np.random.default_rng(seed)
    x, transform = normal(rng, *rng.integers(2, 9, 2)), TRANSFORMS[seed % 5]
    by_size = transform == "align_corners" or rng.random() < 0.5
    target = (None, rng.integers(2, 13, 2)) if by_size else (rng.choice(floats(1, 1.25, 1.5, 2.375), 2),)
    antialias, exclude_outside = rng.integers(0, 2, 2).tolist()
    mode = "cubic" if exclude_outside and not antialias else ["linear", "cubic"][seed % 2]  # or the reference raises
    attributes = {"mode": mode, "antialias": antialias, "exclude_outside": exclude_outside}
    Node("Resize", x, None, *target, coordinate_transformation_mode=transform, **attributes).check(lowtide)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("transform", ["half_pixel", "asymmetric", "align_corners", "tf_half_pixel_for_nn"])
@pytest.mark.parametrize(("old", "new"), [(26, 64), (21, 9), (14, 49)])
def test_nearest_resize_breaks_ties_exactly(lowtide, rounding, transform, old, new):
    i = np.arange(new)
    above, below = {
        "half_pixel": ((2 * i + 1) * old - new, 2 * new),
        "asymmetric": (i * old, new),
        "align_corners": (i * (old - 1), new - 1),
        "tf_half_pixel_for_nn": ((2 * i + 1) * old, 2 * new),
    }[transform]
    nudge = {"round_prefer_floor": below - 1, "round_prefer_ceil": below, "floor": 0, "ceil": 2 * below - 1}[rounding]
    attributes = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
    node = Node("Resize", np.arange(old), floats(), floats(), ints(new), opset=11, **attributes)
    node.check(lowtide, np.clip((2 * above + nudge) // (2 * below), 0, old - 1))


@pytest.mark.parametrize("seed", range(32))
def test_pad(lowtide, seed):
    rng = np.random.default_rng(seed)
    mode, pads = ["constant", "edge", "reflect", "wrap"][seed % 4], rng.integers(-2, 9, (2, 3))
    x = normal(rng, *rng.integers(5, 8, 3))
    crops = np.maximum(-pads, 0)
    cropped = x[tuple(slice(before, size - after) for before, after, size in zip(*crops, x.shape, strict=True))]
    Node("Pad", x, pads.ravel(), mode=mode).check(lowtide, np.pad(cropped, np.maximum(pads, 0).T, mode))


@pytest.mark.parametrize("seed", range(30))
def test_slice(lowtide, seed):
    rng = np.random.default_rng(seed)
    starts, ends = rng.choice([-4, -1, 0, 1, 3, 2**63 - 1], 2), rng.choice([-(2**63), -2, 0, 4, 2**63 - 1], 2)
    steps = rng.choice([-(2**63), -2, -1, 1, 1, 3, 2**63 - 1], 2)
    rows, columns = (slice(*map(int, bounds)) for bounds in zip(starts, ends, steps, strict=True))
    Node("Slice", X, starts, ends, ints(2, -1), steps).check(lowtide, X[..., rows, columns])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bqnc,bnchw->bqnhw", [(2, 3, 4, 5), (2, 4, 5, 2, 3)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("...ij, ...jk -> ...ki", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iji,k->kj", [(3, 4, 3), (2,)]),
        ("bA,bA->", [(3, 4), (3, 1)]),
        ("aB", [(3, 4)]),
        (",i", [(), (3,)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_einsum(lowtide, equation, shapes, dtype):
    rng = np.random.default_rng(0)
    operands = [np.asarray(rng.integers(-9, 9, shape), dtype) for shape in shapes]
    Node("Einsum", *operands, equation=equation).check(lowtide, np.einsum(equation, *operands))


def parts(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


@pytest.mark.parametrize("length", [1, 4, 7, 16])
@pytest.mark.parametrize("shape", [(6,), (6, 3)])
def test_dft(lowtide, length, shape):
    x = normal(np.random.default_rng(length), *shape, 2)
    z, operands = x[..., 0] + 1j * x[..., 1], (np.int64(length), np.int64(0))
    Node("DFT", x, *operands).check(lowtide, parts(np.fft.fft(z, length, 0)))
    Node("DFT", x, *operands, inverse=1).check(lowtide, parts(np.fft.ifft(z, length, 0)))
    Node("DFT", x[..., :1], *operands, onesided=1).check(lowtide, parts(np.fft.rfft(z.real, length, 0)))
    Node("DFT", x, *operands, inverse=1, onesided=1).check(lowtide, parts(np.fft.irfft(z, length, 0))[..., :1])


def test_complex_stft(lowtide):
    x, window = normal(np.random.default_rng(0), 2, 40, 2), np.hamming(9).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0] + 1j * x[..., 1], 9, 1)[:, ::4]
    Node("STFT", x, np.int64(4), window, onesided=0).check(lowtide, parts(np.fft.fft(frames * window)))


def test_stft_of_a_real_signal_without_its_last_axis(lowtide):
    x = normal(np.random.default_rng(0), 2, 40)
    frames = np.lib.stride_tricks.sliding_window_view(x, 8, 1)[:, ::4]
    Node("STFT", x, np.int64(4), None, np.int64(8)).check(lowtide, parts(np.fft.rfft(frames)))


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ([[1], [3]], [[0, 2, 4]]),
        ([[0, 1, 2]], [[1], [2]]),  # the grid is transposed
        ([[1, 2]], [[3, 4]]),  # a diagonal
        ([[3], [1]], [[0, 1, 4]]),  # backwards, and uneven
        ([[-1]], [[-3, 3, -1]]),
    ],
)
def test_scatter_to_expanded_indices(lowtide, rows, columns):
    x = normal(np.random.default_rng(0), 4, 5, 2)
    shape = np.broadcast_shapes(np.shape(rows), np.shape(columns))
    weights = {"rows": rows, "columns": columns, "shape": shape, "last": [-1]}
    weights["updates"] = normal(np.random.default_rng(1), *shape, 2)
    nodes = [make_node("Concat", ["rows2", "columns2"], ["indices"], axis=-1)]
    nodes += [make_node("ScatterND", ["x", "indices", "updates"], ["y"])]
    for name in ("rows", "columns"):
        nodes += [make_node("Expand", [name, "shape"], [f"{name}1"])]
        nodes += [make_node("Unsqueeze", [f"{name}1", "last"], [f"{name}2"])]
    y = lowtide.run(make_model(nodes, {"x": x}, ["y"], weights), x).outputs["y"]
    x[rows, columns] = weights["updates"]
    np.testing.assert_array_equal(y, x)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def standardised(x, groups):
    rows = x.astype(float).reshape(len(x), groups, -1)
    return ((rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + 1e-5)).reshape(x.shape)


OLD_OPSETS = [
    (Node("Clip", X, opset=9, min=-0.5), X.clip(-0.5)),
    (Node("Pad", X, opset=9, pads=[0, 0, 1, 1] * 2, value=3.0), np.pad(X, [[0], [0], [1], [1]], constant_values=3)),
    (Node("Slice", X, opset=9, starts=[1], ends=[-1], axes=[3]), X[..., 1:-1]),
    (Node("Split", X, opset=11, outputs=2, axis=1, split=[1, 3]), X[:, :1], X[:, 1:]),
    (Node("Squeeze", X[:1, :1], opset=11, axes=[-3]), X[:1, 0]),
    (Node("Unsqueeze", X, opset=11, axes=[-1, 0]), X[None, ..., None]),
    (Node("ReduceSum", X, opset=11, axes=[0, 2], keepdims=0), X.sum((0, 2))),
    (Node("TopK", X, opset=9, outputs=2, k=2), -np.sort(-X)[..., :2], np.argsort(-X)[..., :2]),
    (Node("Softmax", X, opset=11), softmax(X.reshape(2, -1)).reshape(X.shape)),
    (Node("LogSoftmax", X, opset=11, axis=2), np.log(softmax(X.reshape(8, -1))).reshape(X.shape)),
    (Node("Hardmax", X, opset=11), (X.max((1, 2, 3), keepdims=True) == X).astype(np.float32)),
    (Node("Upsample", X, opset=7, scales=[1.0, 1.0, 2.0, 3.0]), X.repeat(2, 2).repeat(3, 3)),
    (Node("Upsample", floats(0, 2), floats(2), opset=9, mode="linear"), floats(0, 1, 2, 2)),
    (Node("Resize", X, floats(1, 1, 1, 0.5), opset=10), X[..., ::2]),
    (Node("Dropout", X, opset=9, outputs=2), X, np.ones_like(X)),
    (Node("OneHot", ints(-1, 1), ints(2), floats(0, 1), opset=9), floats([0, 0], [0, 1])),
    (
        Node("GroupNormalization", X, floats(2, 3), floats(0, 0), opset=18, num_groups=2),
        (standardised(X, 2) * floats(2, 2, 3, 3)[:, None, None]).astype(np.float32),
    ),
]

ROWS = np.broadcast_to(ints(3, 0)[:, None, None], (2, 5, 6))
CORNERS = [
    (Node("GlobalLpPool", X, p=3), (np.abs(X) ** 3).sum((2, 3), keepdims=True) ** np.float32(1 / 3)),
    (Node("LpNormalization", floats([-1, 3], [0, 0]), p=1), floats([-0.25, 0.75], [0, 0])),
    (Node("ReduceLogSumExp", floats([1000, 0], [-np.inf, -np.inf]), ints(1), keepdims=0), floats(1000, -np.inf)),
    (Node("Resize", np.arange(10), None, floats(0.7), nearest_mode="floor"), ints(0, 1, 3, 4, 5, 7, 8)),
    (
        Node("Resize", floats(0, 1, 2, 3, 4), None, floats(0.5), coordinate_transformation_mode="align_corners"),
        floats(0, 4),
    ),
    (Node("Resize", np.uint8([0, 255]), None, None, ints(4), mode="linear"), np.uint8([0, 64, 191, 255])),
    (
        Node(
            "Resize",
            np.arange(12),
            None,
            floats(1.7),
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        ),
        np.arange(20) * 10 // 17,
    ),
    (Node("MatMul", ints([2**40 + 1, 1]), ints([3], [1])), ints([3 * 2**40 + 4])),
    (Node("Range", np.int64(2**62), np.int64(2**62 + 3), np.int64(2)), ints(2**62, 2**62 + 2)),
    (Node("Pad", ints(1), ints(1, 0), np.int64(2**62 + 1)), ints(2**62 + 1, 1)),
    (Node("Pow", floats(-2, 3), floats([3])), floats([-8, 27])),
    (Node("Gather", X, np.int32(-1), axis=1), X[:, -1]),
    (Node("GatherElements", X[0], ROWS[:, :1, :2]), X[0, [3, 0], :1, :2]),
    (Node("GatherND", X, ints([-1, 2], [0, -4])), X[[-1, 0], [2, -4]]),
    (Node("NonZero", np.float32(2)), np.zeros((0, 1), np.int64)),
    (Node("BatchNormalization", SCALE, *floats([2], [1], [0], [1]), epsilon=0.0), 2 * SCALE + 1),
]

NONE = X[:0]
EMPTY = [
    (Node("Conv", NONE, KERNEL, SHIFT), (0, 4, 3, 4)),
    (Node("ConvTranspose", NONE, KERNEL, SHIFT, strides=[2, 2]), (0, 4, 11, 13)),
    (Node("Col2Im", NONE[..., 0], ints(2, 6), ints(2, 2)), (0, 1, 2, 6)),
    (Node("DFT", NONE[..., :2]), (0, 4, 5, 2)),
    (Node("STFT", NONE[..., 0, :1], np.int64(2), floats(1, 1)), (0, 2, 2, 2)),
    (Node("MaxPool", NONE, kernel_shape=[2, 2]), (0, 4, 4, 5)),
    (Node("AveragePool", X[:, :, :0], kernel_shape=[2, 2]), (2, 4, 0, 5)),
    (Node("GlobalAveragePool", NONE), (0, 4, 1, 1)),
    (Node("BatchNormalization", NONE, SCALE, SHIFT, SHIFT, SCALE**2), NONE.shape),
    (Node("GroupNormalization", NONE, SCALE, SHIFT, num_groups=2), NONE.shape),
    (Node("LayerNormalization", NONE, X[0, 0, 0]), NONE.shape),
    (Node("LRN", NONE, size=3), NONE.shape),
    (Node("Softmax", NONE, axis=0), NONE.shape),
    (Node("Hardmax", NONE, axis=0), NONE.shape),
    (Node("ArgMax", NONE, axis=1), (0, 1, 5, 6)),
    (Node("CumSum", NONE, ints(0), reverse=1, exclusive=1), NONE.shape),
    (Node("Gemm", NONE[:, :, 0, 0], KERNEL[..., 0, 0], SHIFT), (0, 4)),
    (Node("MatMul", X[..., :0], NONE[:, :, 0, 0]), (2, 4, 5, 4)),
    (Node("Einsum", NONE, NONE, equation="nchw,ndhw->cd"), (4, 4)),
    (Node("Attention", NONE, NONE, NONE, opset=23), NONE.shape),
    (Node("Resize", NONE, None, floats(1, 1, 2, 2), mode="linear"), (0, 4, 10, 12)),
    (Node("Resize", NONE, None, None, ints(0, 4, 3, 3)), (0, 4, 3, 3)),
    (Node("Pad", NONE, ints(0, 0, 1, 1, 0, 0, 1, 1), mode="reflect"), (0, 4, 7, 8)),
    (Node("Pad", NONE, ints(1, 0, 0, 0, 1, 0, 0, 0)), X.shape),
    (Node("Reshape", NONE, ints(0, -1)), (0, 120)),
    (Node("Reshape", NONE, ints(-1, 3)), (0, 3)),
    (Node("Flatten", NONE), (0, 120)),
    (Node("DepthToSpace", NONE, blocksize=2), (0, 1, 10, 12)),
    (Node("Slice", NONE, ints(-1), ints(-9), ints(0), ints(-1)), NONE.shape),
    (Node("Tile", NONE, ints(2, 1, 2, 1)), (0, 4, 10, 6)),
    (Node("Expand", X[:1], ints(0, 1, 1, 1)), NONE.shape),
    (Node("Gather", NONE, ints()), NONE.shape),
    (Node("GatherND", X, np.zeros((0, 2), np.int64)), (0, 5, 6)),
    (Node("ScatterND", 0 * X, np.zeros((0, 2), np.int64), NONE[:, 0]), X.shape),
    (Node("ScatterElements", 0 * X, NONE.astype(np.int64), NONE), X.shape),
    (Node("NonZero", NONE), (4, 0)),
    (Node("NonZero", 0 * X), (4, 0)),
    (Node("Compress", X, np.zeros(2, bool), axis=0), NONE.shape),
    (Node("NonMaxSuppression", X[0, :1, :0, :4], X[0, :1, :2, :0], ints(9)), (0, 3)),
    (Node("RoiAlign", X, NONE[:, :, 0, 0], ints()), (0, 4, 1, 1)),
    (Node("GridSample", NONE, NONE[..., :2]), (0, 4, 4, 5)),
    (Node("OneHot", ints(), ints(3), floats(0, 1)), (0, 3)),
]


@pytest.mark.parametrize("case", OLD_OPSETS + CORNERS, ids=lambda case: repr(case[0]))
def test_known_result(lowtide, case):
    case[0].check(lowtide, *case[1:])


@pytest.mark.parametrize(("node", "shape"), EMPTY, ids=repr)
def test_empty(lowtide, node, shape):
    y = node.run(lowtide).outputs["y0"]
    assert y.shape == shape
    assert not y.any()


def test_group_norm_far_from_zero(lowtide):
    x = X + floats(1000, 1001, -500, -500)[:, None, None]
    y = (standardised(x, 2) * SCALE[:, None, None] + SHIFT[:, None, None]).astype(np.float32)
    Node("GroupNormalization", x, SCALE, SHIFT, num_groups=2).check(lowtide, y, tolerance=1e-4)


@pytest.mark.parametrize(
    ("operator", "weights", "attributes"),
    [
        ("Conv", [KERNEL, SHIFT], {}),
        ("ConvTranspose", [KERNEL, SHIFT], {"strides": [2, 2]}),
        ("MatMul", [X[0, 0].T], {}),
        ("MaxPool", [], {"kernel_shape": [2, 2]}),
        ("AveragePool", [], {"kernel_shape": [2, 2]}),
        ("InstanceNormalization", [SCALE, SHIFT], {}),
        ("BatchNormalization", [SCALE, SHIFT, SHIFT, SCALE**2], {}),
        ("LayerNormalization", [X[0, 0, 0]], {}),
        ("GridSample", [X[..., :2] / 500], {}),
        ("ReduceL2", [], {}),
        ("LogSoftmax", [], {}),
        ("Gelu", [], {}),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-3), (np.float64, 1e-12)])
def test_other_floats(lowtide, operator, weights, attributes, dtype, tolerance):
    """The input's squares overflow float16, so only a wider computation passes."""
    operands = [operand.astype(dtype) for operand in (200 * X, *weights)]
    exact = Node(operator, *(operand.astype(np.float64) for operand in operands), **attributes)
    with np.errstate(divide="ignore"):
        (y,) = ReferenceEvaluator(exact.model).run(None, exact.inputs)
    if operator == "LogSoftmax":  # the reference takes the logarithm of a softmax that has underflowed
        y = exact.inputs["x"] - np.logaddexp.reduce(exact.inputs["x"], -1, keepdims=True)
    if function := {"Gelu": F.gelu, "GridSample": partial(F.grid_sample, align_corners=False)}.get(operator):
        y = function(*(torch.tensor(each).double() for each in operands)).numpy()  # the reference takes float32
    Node(operator, *operands, **attributes).check(lowtide, y.astype(dtype), tolerance=tolerance)
