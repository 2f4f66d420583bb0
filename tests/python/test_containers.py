"""Sequences and optional values: inside a model, through its branches and loops, and as its inputs and outputs."""

import numpy as np
import onnx
import onnx.parser
import pytest
from single_node import assert_close, normal, run_in_onnx_runtime

import lowtide

X = normal(np.random.default_rng(0), 6, 4)


def parse(signature, body):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> test {signature} {{ {body} }}')


def of_x(body):
    constants = "<int64 zero = {0}, int64 one = {1}, int64 back = {-2}, int64 four = {4}, int64[3] parts = {1, 0, 5}>"
    return parse(f"(float[6, 4] x) => (y) {constants}", body)


INSIDE = {
    "chunks": "s = SplitToSequence(x, four) y = SequenceAt(s, one)",
    "listed parts": "s = SplitToSequence(x, parts) t = SequenceErase(s, zero) y = ConcatFromSequence<axis=0>(t)",
    "unbound": "s = SplitToSequence<axis=-1, keepdims=0>(x) y = ConcatFromSequence<axis=-2, new_axis=1>(s)",
    "two appends to one sequence": """
        n = Neg(x) a = Abs(x) e = SequenceEmpty() s = SequenceInsert(e, x)
        t = SequenceInsert(s, n) u = SequenceInsert(s, a) v = SequenceInsert(u, n, back)
        p = ConcatFromSequence<axis=1>(t) q = ConcatFromSequence<axis=1>(v) y = Concat<axis=1>(p, q)""",
    "a position from the data": """
        s = SplitToSequence(x) r = ReduceMax<keepdims=0>(x, one_axis) at = ArgMin<keepdims=0>(r)
        y = SequenceAt(s, at)""".replace("r = ", "one_axis = Constant<value_ints=[1]>() r = "),
    "through a branch on the data": """
        n = Exp(x) s = SequenceConstruct(x, n) m = ReduceMax<keepdims=0>(x) c = Cast<to=9>(m)
        t = If(c) <then_branch = a () => (u) { u = SequenceInsert(s, x) },
                   else_branch = b () => (v) { v = SequenceErase(s) }>
        y = ConcatFromSequence<axis=0>(t)""",
    "through a loop": """
        e = SequenceEmpty() go = Cast<to=9>(one)
        last, s = Loop(four, go, x, e) <body = b (int64 i, bool c, float[6, 4] v, seq(float) t) => (c2, w, u) {
            c2 = Identity(c) w = Sin(v) u = SequenceInsert(t, w) }>
        y = ConcatFromSequence<axis=0, new_axis=1>(s)""",
    "mapped, with sizes from the data": """
        s = SplitToSequence(x, four)
        t = SequenceMap(s, x) <body = b (float[] v, float[] whole) => (int64[] w) {
            mean = ReduceMean(whole) above = Greater(v, mean) w = NonZero(above) }>
        y = ConcatFromSequence<axis=1>(t)""",
    "optional": """
        n = Optional<type=float[6, 4]>() o = Optional(x) has = OptionalHasElement(o) lacks = OptionalHasElement(n)
        v = OptionalGetElement(o) both = Xor(has, lacks) m = Neg(x) y = Where(both, v, m)""",
}


@pytest.mark.parametrize("budget", [None, "min"])
@pytest.mark.parametrize("name", INSIDE)
def test_inside_a_model(name, budget):
    model = of_x(INSIDE[name])
    (got,) = lowtide.Session(model, budget=budget).run(None, {"x": X})
    assert_close(got, run_in_onnx_runtime(model, {"x": X})[0], 1e-6)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("s = SplitToSequence(x, four) y = SequenceAt(s, four)", "position 4 is out of range for 2 tensors"),
        ("s = SequenceEmpty() t = SequenceErase(s) y = SequenceLength(t)", "out of range for 0 tensors"),
        ("s = SequenceEmpty() y = ConcatFromSequence<axis=0>(s)", "the sequence is empty"),
        ("s = SplitToSequence(x, zero) y = SequenceLength(s)", "split is 0"),
        ("s = SplitToSequence<axis=1>(x, parts) y = SequenceLength(s)", "do not add up to the 4 elements"),
        ("s = SplitToSequence(x, four) y = ConcatFromSequence<axis=0, new_axis=1>(s)", "tensors 4x4 and 2x4"),
        ("s = SequenceConstruct(x) y = Neg(s)", "input 0 is a sequence"),
        ("s = SequenceConstruct(x) t = SequenceInsert(s, s) y = SequenceLength(t)", "must be a tensor"),
        ("y = SequenceLength(x)", "must be a sequence"),
        ("y = SequenceConstruct(x)", "not the kind of value that it declares"),
        ("n = Optional<type=float[1]>() y = OptionalGetElement(n)", "absent"),
    ],
)
def test_a_mistake_is_named(body, cause):
    with pytest.raises(lowtide.DataError, match=cause):
        lowtide.Session(of_x(body)).run(None, {"x": X})


def test_chunks_stream():
    body = "s = SplitToSequence<axis=1>(x) a = SequenceAt(s, zero) b = SequenceAt(s, one) y = Mul(a, b)"
    model = parse("(float[1, 2, 4096, 4096] x) => (y) <int64 zero = {0}, int64 one = {1}>", body)
    assert lowtide.Session(model, budget="min").plan().planned_bytes < 4 * 2**20


def test_sequences_go_in_and_come_out_as_lists():
    body = "y = SequenceMap(s) <body = b (float[] v) => (float[] w) { w = Neg(v) }>"
    session = lowtide.Session(parse("(seq(float[4]) s) => (seq(float[4]) y)", body))
    assert [port.type for port in session.get_inputs() + session.get_outputs()] == ["seq(tensor(float))"] * 2
    for given in (list(X), X, []):
        (got,) = session.run(None, {"s": given})
        assert isinstance(got, list)
        assert np.array_equal(got, [-item for item in given])
    with pytest.raises(lowtide.DataError, match="must have one shape"):
        session.run(None, {"s": [X[0], X[0, :2]]})


def test_an_optional_may_be_left_out():
    model = parse(
        "(optional(float[6, 4]) x) => (bool has, optional(float[6, 4]) y)",
        "has = OptionalHasElement(x) y = Identity(x)",
    )
    session = lowtide.Session(model)
    assert session.get_inputs() == [lowtide.NodeArg("x", "optional(tensor(float))", [6, 4])]
    assert session.run(None, {}) == session.run(None, {"x": None}) == [False, None]
    has, y = session.run(None, {"x": X})
    assert has
    np.testing.assert_array_equal(y, X, strict=True)
