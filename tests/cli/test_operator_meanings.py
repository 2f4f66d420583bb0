"""What the node tests and the judges of test_operator_judges.py leave open, mostly against PyTorch."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
import torchvision
from onnx.helper import make_node
from runner import make_model
from single_node import Node, assert_close, floats, ints, normal

RNG = np.random.default_rng(0)

# ---- Attributes and opsets ----


def test_annotations_are_no_cause_for_refusal(lowtide):
    x = normal(RNG, 4)
    Node("Relu", x, opset=5, consumed_inputs=[0], __origin="a tool").check(lowtide, x.clip(0))


def test_attributes_are_accounted_for_inside_functions_and_branches(lowtide):
    x, odd = normal(RNG, 4), make_node("Relu", ["x"], ["z"], slope=0.5)
    branch = onnx.helper.make_graph([odd], "branch", [], [onnx.helper.make_empty_tensor_value_info("z")])
    choice = make_node("If", ["condition"], ["y"], then_branch=branch, else_branch=branch)
    lowtide.run(make_model([choice], {"x": x}, ["y"], {"condition": True}), x).assert_refused(3, "'slope'")
    model = make_model([make_node("Block", ["x"], ["y"], domain="local")], {"x": x}, ["y"])
    model.functions.append(onnx.helper.make_function("local", "Block", ["x"], ["z"], [odd], model.opset_import))
    lowtide.run(model, x).assert_refused(3, "'slope'")


def test_an_attribute_may_not_be_given_twice(lowtide):
    node = Node("Softmax", normal(RNG, 2, 3), axis=0)
    node.model.graph.node[0].attribute.append(onnx.helper.make_attribute("axis", 1))
    node.run(lowtide).assert_refused(3, "'axis' is given twice")


@pytest.mark.parametrize("imports", [[("", 11), ("", 13)], [("ai.onnx", 13), ("", 11)]])
def test_the_highest_import_of_the_default_domain_counts(lowtide, imports):
    x = normal(RNG, 2, 3, 4)
    node = Node("Softmax", x, axis=1)
    node.model.ClearField("opset_import")
    node.model.opset_import.extend(onnx.helper.make_opsetid(*each) for each in imports)
    node.check(lowtide, torch.tensor(x).softmax(1))


def test_attributes_of_the_newest_opsets(lowtide):
    x = normal(RNG, 2, 3, 4, 6)
    Node("SpaceToDepth", x, opset=28, blocksize=2, mode="CRD").check(lowtide, F.pixel_unshuffle(torch.tensor(x), 2))
    node = Node("MeanVarianceNormalization", x, opset=29, axes=[3], epsilon=0.5)
    node.check(lowtide, (x - x.mean(3, keepdims=True)) / (x.std(3, keepdims=True) + 0.5))
    Node("HammingWindow", np.int64(8), opset=29).check(lowtide, torch.hamming_window(8))
    Node("HammingWindow", np.int64(8), opset=29, alpha=0.5, beta=0.5).check(lowtide, torch.hann_window(8))
    Node("Range", *np.float16([1, 4, 1]), opset=27, stash_type=1).check(lowtide, np.float16([1, 2, 3]))


def test_quantising_divides_in_the_precision_that_is_asked_for(lowtide):
    x = floats(2.5001, 3.4999)
    Node("QuantizeLinear", x, np.float32(1), opset=23).check(lowtide, np.uint8([3, 3]))
    Node("QuantizeLinear", x, np.float32(1), opset=23, precision=10).check(lowtide, np.uint8([2, 4]))


def test_scaled_sizes_are_products_in_float32(lowtide):
    for size, scale, expected in [(10, 0.7, 7), (41, 1 / 41, 0), (47, 3 / 47, 3), (3, 1 / 3, 1)]:
        assert int(np.float32(size) * np.float32(scale)) == expected
        assert Node("Resize", normal(RNG, size), None, floats(scale)).run(lowtide).outputs["y0"].shape == (expected,)


# ---- Attention ----

QUERY, KEY, VALUE = (normal(RNG, 2, 2, length, 4) for length in (3, 5, 5))
DISTANCES = np.arange(5) - np.arange(3)[:, None]  # of each key from each query
PRODUCTS = QUERY @ KEY.swapaxes(2, 3) / 2


def attended(scores, visible=True):
    weights = np.exp(scores) * visible
    return (weights / weights.sum(-1, keepdims=True).clip(1e-30) @ VALUE).astype(np.float32)


def test_attention_caps_before_it_masks(lowtide):
    mask, capped = normal(RNG, 3, 5), 0.5 * np.tanh(PRODUCTS / 0.5)
    masked = np.where(DISTANCES <= 0, capped + mask, np.float32(-np.inf))
    for mode, shown in [(0, PRODUCTS), (1, capped), (2, masked)]:
        options = {"softcap": 0.5, "is_causal": 1, "qk_matmul_output_mode": mode}
        node = Node("Attention", QUERY, KEY, VALUE, mask, opset=23, outputs=4, **options)
        node.check(lowtide, attended(masked), KEY, VALUE, shown)


def test_queries_are_the_last_of_a_static_cache_whose_padding_is_never_seen(lowtide):
    lengths = ints(4, 2)  # the first query of the second sample sees no key
    padding = np.arange(5)[:, None] >= lengths.reshape(2, 1, 1, 1)
    key, value = (np.where(padding, np.float32(np.nan), each) for each in (KEY, VALUE))
    node = Node("Attention", QUERY, key, value, None, None, None, lengths, opset=24, is_causal=1)
    node.check(lowtide, attended(PRODUCTS, lengths.reshape(2, 1, 1, 1) - 3 >= DISTANCES))


def test_a_query_that_sees_no_key_gives_zeros(lowtide):
    mask = np.array([[False, True, True, True, True]])
    node = Node("Attention", QUERY, KEY, VALUE, mask, opset=23, is_causal=1)
    node.check(lowtide, attended(PRODUCTS, mask & (DISTANCES <= 0)))


def test_attention_in_a_sliding_window(lowtide):
    node = Node("Attention", QUERY, KEY, VALUE, opset=25, left_window_size=1, right_window_size=2)
    node.check(lowtide, attended(PRODUCTS, (DISTANCES >= -1) & (DISTANCES <= 2)))


# ---- Maxima and their indices ----


@pytest.mark.parametrize("detour", [False, True])
@pytest.mark.parametrize("storage_order", [0, 1])
@pytest.mark.parametrize(("kernel", "pad", "ceil_mode"), [(2, 0, 0), (2, 0, 1), (3, 1, 0)])
def test_unpooling_puts_maxima_back_where_they_were(lowtide, kernel, pad, ceil_mode, storage_order, detour):
    x = normal(RNG, 2, 3, 7, 10)
    window = {"kernel_shape": [kernel] * 2, "strides": [2, 2], "pads": [pad] * 4}
    nodes = [
        make_node("MaxPool", ["x"], ["maxima", "at"], ceil_mode=ceil_mode, storage_order=storage_order, **window),
        make_node("Cast", ["at"], ["narrow"], to=onnx.TensorProto.INT32),
        make_node("Cast", ["narrow"], ["wide"], to=onnx.TensorProto.INT64),
        make_node("MaxUnpool", ["maxima", "wide" if detour else "at", "shape"], ["y"], **window),
    ]
    maxima, at = F.max_pool2d(torch.tensor(x), kernel, 2, pad, ceil_mode=bool(ceil_mode), return_indices=True)
    expected = torch.zeros(2, 3, 70).scatter(2, at.flatten(2), maxima.flatten(2)).view(x.shape)
    result = lowtide.run(make_model(nodes, {"x": x}, ["y"], {"shape": x.shape}), x)
    np.testing.assert_array_equal(result.outputs["y"], expected)


def test_unpooling_without_a_shape_leaves_off_what_no_window_covered(lowtide):
    x, window = normal(RNG, 2, 3, 5, 7), {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [make_node("MaxPool", ["x"], ["y", "at"], **window), make_node("MaxUnpool", ["y", "at"], ["z"], **window)]
    expected = F.max_unpool2d(*F.max_pool2d(torch.tensor(x[..., :4, :6]), 2, return_indices=True), 2)
    np.testing.assert_array_equal(lowtide.run(make_model(nodes, {"x": x}, ["z"]), x).outputs["z"], expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_index_is_that_of_the_first_maximum_or_the_last_nan(lowtide, dtype):
    x = RNG.choice([0, 1, -np.inf, np.nan], (1, 1, 12, 12), p=[0.3, 0.2, 0.4, 0.1]).astype(dtype)
    node = Node("MaxPool", x, outputs=2, kernel_shape=[3, 2], pads=[1, 1, 1, 1])
    node.check(lowtide, *F.max_pool2d(torch.tensor(x), (3, 2), 1, 1, return_indices=True), tolerance=0)


def test_a_region_that_overhangs_the_image_sees_nothing_far_away(lowtide):
    x = np.ones((1, 1, 8, 8), np.float32)
    x[..., 0, :] = x[..., 0] = np.nan
    node = Node("RoiAlign", x, floats([5.5, 5.5, 13.5, 13.5]), ints(0), mode="max", sampling_ratio=2)
    node.check(lowtide, floats([[[1]]]))


# ---- Wide types ----

X = RNG.standard_normal((2, 4, 9, 30))
BOXES = RNG.uniform(0, 4, (3, 4)) + ints(0, 0, 4, 4)
SCALE, SHIFT = RNG.standard_normal((2, 4))
SIZES = (None, None, ints(2, 4, 13, 11))
WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2]}


def roi_align(x):
    return torchvision.ops.roi_align(x, F.pad(torch.tensor(BOXES), (1, 0)), 3, aligned=True)


def interpolation(mode, **options):
    return lambda x: F.interpolate(x, (13, 11), mode=mode, **options)


IN_FLOAT64 = [
    (Node("MaxPool", X, **WINDOW), lambda x: F.max_pool2d(x, 3, 2)),
    (Node("AveragePool", X, **WINDOW, pads=[1] * 4), lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)),
    (Node("AveragePool", X, kernel_shape=[3, 30]), lambda x: F.avg_pool2d(x, (3, 30), 1)),
    (Node("LpPool", X, **WINDOW), lambda x: F.lp_pool2d(x, 2, 3, 2)),
    (Node("LRN", X, size=3, alpha=0.5), lambda x: F.local_response_norm(x, 3, 0.5)),
    (Node("Resize", X, *SIZES, mode="linear"), interpolation("bilinear")),
    (Node("Resize", X, *SIZES, mode="cubic"), interpolation("bicubic")),
    (
        Node("Resize", X, *SIZES, mode="linear", antialias=1, exclude_outside=1),
        interpolation("bilinear", antialias=True),
    ),
    (Node("RoiAlign", X, BOXES, ints(0, 0, 0), output_height=3, output_width=3), roi_align),
    (Node("Attention", X, X, X, opset=23), lambda x: F.scaled_dot_product_attention(x, x, x)),
    (
        Node("GroupNormalization", X, SCALE, SHIFT, num_groups=2, epsilon=0.125),
        lambda x: F.group_norm(x, 2, torch.tensor(SCALE), torch.tensor(SHIFT), 0.125),
    ),
    (Node("LayerNormalization", X, np.ones(30), epsilon=0.125), lambda x: F.layer_norm(x, [30], eps=0.125)),
]


@pytest.mark.parametrize(("node", "function"), IN_FLOAT64, ids=lambda each: repr(each) if type(each) is Node else "")
def test_float64_stays_float64(lowtide, node, function):
    for precision in ("fp32", "bf16"):
        (y,) = lowtide.run(node.model, node.inputs, "--precision", precision).outputs.values()
        assert_close(y, function(torch.tensor(X)).numpy(), 1e-13)


def test_wide_integers_are_resized_without_losing_digits(lowtide):
    node = Node("Resize", np.int32([2**30 + 1, 2**30 + 5]), None, floats(2), mode="linear")
    node.check(lowtide, 2**30 + np.int32([1, 2, 4, 5]))
