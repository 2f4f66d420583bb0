"""Functions, branches, loops, and sizes that depend on the data."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper
from onnx.helper import make_node
from runner import make_model

X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)


def subgraph(nodes, inputs, outputs):
    inputs, outputs = ([onnx.ValueInfoProto(name=name) for name in names] for names in (inputs, outputs))
    return helper.make_graph(nodes, "subgraph", inputs, outputs)


def function(name, nodes, inputs=("p",), opset=18, **options):
    return helper.make_function("local", name, inputs, ["q"], nodes, [helper.make_opsetid("", opset)], **options)


def call(name, inputs, output, **options):
    return make_node(name, inputs, [output], domain="local", **options)


def referring(node, name, reference):
    node.attribute.append(AttributeProto(name=name, ref_attr_name=reference, type=AttributeProto.FLOAT))
    return node


def with_functions(nodes, outputs, *functions, weights=None):
    model = make_model(nodes, {"x": X}, outputs, weights)
    model.functions.extend(functions)
    return model


def test_attributes_come_from_the_call_then_the_defaults(lowtide):
    leaky = [referring(make_node("LeakyRelu", ["p"], ["q"]), "alpha", "slope")]
    model = with_functions(
        [call("Outer", ["x"], "given", s=3.0), call("Outer", ["x"], "default"), call("Bare", ["x"], "operator")],
        ["given", "default", "operator"],
        function("Outer", [referring(call("Inner", ["p"], "q"), "slope", "s")], attributes=["s"]),
        function("Inner", leaky, attribute_protos=[helper.make_attribute("slope", 0.5)]),
        function("Bare", leaky, attributes=["slope"]),
    )
    for y, slope in zip(lowtide.run(model, X).outputs.values(), [3, 0.5, 0.01], strict=True):
        np.testing.assert_allclose(y, np.where(X < 0, slope * X, X), rtol=1e-6)


def test_functions_have_their_own_opsets_overloads_and_optional_inputs(lowtide):
    model = with_functions(
        [call("F", ["x"], "old"), call("F", ["x", "", "high"], "new", overload="bounds")],
        ["old", "new"],
        function("F", [make_node("Clip", ["p"], ["q"], min=0.0)], opset=9),
        function("F", [make_node("Clip", ["p", "a", "b"], ["q"])], ["p", "a", "b"], overload="bounds"),
        weights={"high": np.float32(0.5)},
    )
    outputs = lowtide.run(model, X).outputs
    np.testing.assert_array_equal(outputs["old"], np.maximum(X, 0))
    np.testing.assert_array_equal(outputs["new"], np.minimum(X, 0.5))


def test_recursion_is_refused(lowtide):
    functions = function("A", [call("B", ["p"], "q")]), function("B", [call("A", ["p"], "q")])
    lowtide.run(with_functions([call("A", ["x"], "y")], ["y"], *functions), X).assert_refused(3, "calls itself")


@pytest.mark.parametrize(("depth", "words"), [(25, "more than 250000 nodes"), (40, "nested more than 32 deep")])
def test_calls_are_limited(lowtide, depth, words):
    doubling = [function(f"F{i + 1}", [call(f"F{i}", ["p"], "r"), call(f"F{i}", ["r"], "q")]) for i in range(depth)]
    leaf = function("F0", [make_node("Neg", ["p"], ["q"])])
    model = with_functions([call(f"F{depth}", ["x"], "y")], ["y"], leaf, *doubling)
    result = lowtide.run(model, X)
    result.assert_refused(3, words)
    assert result.peak < 16 * 2**20


def test_failure_in_a_function_names_the_layer_and_the_node(lowtide):
    body = [make_node("Transpose", ["p"], ["q"], "inner", perm=[0, 0, 0])]
    model = with_functions([call("F", ["x"], "y")], ["y"], function("F", body))
    lowtide.run(model, X).assert_refused(3, "node 'y' (local.F): node 'inner' (Transpose)")


def test_constant_condition_ignores_the_other_branch(lowtide):
    impossible = subgraph([make_node("Transpose", ["x"], ["t"], perm=[5])], [], ["t"])
    negated = subgraph([make_node("Neg", ["x"], ["t"])], [], ["t"])
    nodes = [
        make_node("Size", ["x"], ["size"]),
        make_node("Equal", ["size", "zero"], ["empty"]),
        make_node("If", ["empty"], ["y"], then_branch=impossible, else_branch=negated),
    ]
    result = lowtide.run(make_model(nodes, {"x": X}, ["y"], {"zero": 0}), X)
    np.testing.assert_array_equal(result.outputs["y"], -X)
    assert not result.report["data_dependent"]


@pytest.mark.parametrize("offset", [-9, 0, 9])
def test_nested_conditions_on_the_data(lowtide, offset):
    doubled = subgraph([make_node("Concat", ["e", "e"], ["t"], axis=0)], [], ["t"])
    inner = [
        make_node("ReduceMin", ["x"], ["least"], keepdims=0),
        make_node("Greater", ["least", "zero"], ["all"]),
        make_node("If", ["all"], ["t"], then_branch=doubled, else_branch=subgraph([], [], ["e"])),
    ]
    nodes = [
        make_node("If", ["any"], ["y"], then_branch=subgraph(inner, [], ["t"]), else_branch=subgraph([], [], ["x"])),
        make_node("Neg", ["x"], ["e"]),
        make_node("ReduceMax", ["x"], ["most"], keepdims=0),
        make_node("Greater", ["most", "zero"], ["any"]),
    ]
    x = X + np.float32(offset)
    result = lowtide.run(make_model(nodes, {"x": X}, ["y"], {"zero": np.float32(0)}), x)
    np.testing.assert_array_equal(result.outputs["y"], {-9: x, 0: -x, 9: np.concatenate([-x, -x])}[offset])
    assert result.report["data_dependent"]
    result.assert_promise_kept()


@pytest.mark.parametrize("threshold", [-9, 0, 1, 9])
def test_filters_in_a_row(lowtide, threshold):
    def keep_above(source, result):
        return [
            make_node("Greater", [source, "threshold"], [f"{result}.mask"]),
            make_node("NonZero", [f"{result}.mask"], [f"{result}.at"]),
            make_node("Transpose", [f"{result}.at"], [f"{result}.rows"]),
            make_node("GatherND", [source, f"{result}.rows"], [result]),
        ]

    nodes = [*keep_above("x", "first"), make_node("Mul", ["first", "half"], ["less"]), *keep_above("less", "second")]
    weights = {"threshold": np.float32(threshold), "half": np.float32(0.5)}
    result = lowtide.run(make_model(nodes, {"x": X}, ["second", "first", "x"], weights), X)
    first = X[threshold < X]
    for y, expected in zip(result.outputs.values(), [first[first / 2 > threshold] / 2, first, X], strict=True):
        np.testing.assert_array_equal(y, expected, strict=True)
    result.assert_promise_kept()


def test_shape_given_as_an_input(lowtide):
    inputs = {"x": X, "shape": np.array([4, -1])}
    model = make_model([make_node("Reshape", ["x", "shape"], ["y"])], inputs, ["y"])
    np.testing.assert_array_equal(lowtide.run(model, inputs).outputs["y"], X.reshape(4, -1))


def doubling_loop(count, condition):
    """Doubles x while its largest value is below 100, and stacks the iterations' numbers."""
    body = [
        make_node("Add", ["value", "value"], ["doubled"]),
        make_node("ReduceMax", ["doubled"], ["most"], keepdims=0),
        make_node("Less", ["most", "limit"], ["again"]),
    ]
    body = subgraph(body, ["i", "going", "value"], ["again", "doubled", "i"])
    body.output[2].CopyFrom(helper.make_tensor_value_info("i", TensorProto.INT64, []))
    weights = {"limit": np.float32(100), "three": 3, "none": 0, "true": True}
    loop = make_node("Loop", [count, condition, "x"], ["y", "numbers"], body=body)
    return make_model([loop], {"x": X}, ["y", "numbers"], weights)


@pytest.mark.parametrize(
    ("count", "condition", "iterations"), [("three", "", 3), ("none", "", 0), ("three", "true", 3), ("", "true", 7)]
)
def test_loop(lowtide, count, condition, iterations):
    x = X / X.max()
    outputs = lowtide.run(doubling_loop(count, condition), x).outputs
    np.testing.assert_array_equal(outputs["y"], x * 2**iterations)
    np.testing.assert_array_equal(outputs["numbers"], np.arange(iterations), strict=True)


def loop_over_no_rows(item):
    """Its body would fail, since there is no first row."""
    body = subgraph([make_node("Gather", ["x", "i"], ["row"])], ["i", "going"], ["going", "row"])
    body.output[1].CopyFrom(item)
    x = np.zeros((0, 3, 4), np.int32)
    return make_model([make_node("Loop", ["none", ""], ["y"], body=body)], {"x": x}, ["y"], {"none": 0}), x


@pytest.mark.parametrize(("declared", "shape"), [([3, 4], (0, 3, 4)), (["n", 4], (0, 0, 4)), (None, (0,))])
def test_no_iterations_stack_to_what_the_body_declares(lowtide, declared, shape):
    y = lowtide.run(*loop_over_no_rows(helper.make_tensor_value_info("row", TensorProto.INT32, declared))).outputs["y"]
    assert (y.dtype, y.shape) == (np.int32, shape)


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (onnx.ValueInfoProto(name="row"), "does not declare the type"),
        (helper.make_tensor_value_info("row", TensorProto.STRING, []), "string"),
        (helper.make_tensor_value_info("row", TensorProto.INT32, [1] * 8), "8 axes"),
        (helper.make_tensor_value_info("row", TensorProto.INT32, [2**62] * 2), "Loop"),
    ],
)
def test_no_iterations_of_items_that_cannot_be_stacked(lowtide, item, words):
    lowtide.run(*loop_over_no_rows(item)).assert_refused(3, words)


def test_endless_loop_is_refused(lowtide):
    lowtide.run(doubling_loop("", ""), X).assert_refused(3, "never ends")


def test_loop_whose_sizes_depend_on_the_data(lowtide):
    body = [
        make_node("Gather", ["sizes", "i"], ["size"]),
        make_node("Range", ["zero", "size", "one"], ["range"]),
        make_node("Concat", ["joined", "range"], ["longer"], axis=0),
    ]
    nodes = [
        make_node("Cast", ["x"], ["sizes"], to=TensorProto.INT64),
        make_node("Size", ["x"], ["count"]),
        make_node("Loop", ["count", "", "empty"], ["y"], body=subgraph(body, ["i", "c", "joined"], ["c", "longer"])),
    ]
    x = np.array([2, 0, 3], np.float32)
    model = make_model(nodes, {"x": x}, ["y"], {"zero": 0, "one": 1, "empty": np.zeros(0, np.int64)})
    assert lowtide.run(model, x).outputs["y"].tolist() == [0, 1, 0, 1, 2]
