"""Tiny runs that come again and again, which skip the checks, the lowering and the packing."""

import numpy as np
import pytest
from onnx.helper import make_empty_tensor_value_info, make_graph, make_node
from runner import make_model
from small_models import assert_near, normal, one_node, reference

from lowtide import DataError, Session


def branch(name, *nodes):
    return make_graph(nodes, name, [], [make_empty_tensor_value_info(nodes[-1].output[0])])


def switches():
    """Two conditions in a row, each with weights on both sides."""

    def switch(x, y):
        sides = {
            side: branch(side, make_node("MatMul", [x, f"{y}_{side}"], [f"{y}_by_{side}"])) for side in ("then", "else")
        }
        return [
            make_node("ReduceSum", [x], [f"{y}_sum"], keepdims=0),
            make_node("Greater", [f"{y}_sum", "zero"], [f"{y}_if"]),
            make_node("If", [f"{y}_if"], [y], then_branch=sides["then"], else_branch=sides["else"]),
        ]

    weights = {name: normal(40, 40, seed=i) for i, name in enumerate(("h_then", "h_else", "y_then", "y_else"))}
    return make_model([*switch("x", "h"), *switch("h", "y")], {"x": [1, 40]}, ["y"], weights | {"zero": np.float32(0)})


@pytest.mark.parametrize("budget", [None, "2M", "min"])
def test_a_branch_may_first_be_taken_after_many_runs(budget):
    model = switches()
    session, inputs = Session(model, budget=budget, threads=1), [normal(1, 40, seed=i // 3) for i in range(45)]
    results = [session.run(None, {"x": x})[0] for x in inputs]
    for got, x in zip(results[::3], inputs[::3], strict=True):
        assert_near(got, reference(model, x))
    assert all(np.array_equal(got, results[i // 3 * 3]) for i, got in enumerate(results))


def test_a_result_may_change_its_size():
    session = Session(one_node("NonZero", [6]))
    for count in (2, 2, 2, 1, 1, 5, 5, 0, 2):
        (places,) = session.run(None, {"x": np.float32(np.arange(6) < count)})
        np.testing.assert_array_equal(places, np.arange(count)[None], strict=True)


def test_other_calls_may_come_between():
    session, x, target = Session(one_node("Neg", [None, 3])), normal(2, 3), np.empty((2, 3), np.float32)
    others = [
        lambda: session.run(None, {"x": x + 1}, out={"y": target}),
        lambda: session.run(None, {"x": normal(5, 3)}),
        lambda: session.run(None, {"x": x.astype(np.float64)}),
        lambda: session.run(None, {"x": x}, region=np.s_[:1]),
        lambda: session.plan({"x": (9, 3)}),
        lambda: session.stream({"x": (4, 3)}, 0).close(),
    ]
    for other in others:
        for given in (x, x[::-1], np.asfortranarray(2 * x)):
            np.testing.assert_array_equal(session.run(None, {"x": given})[0], -given, strict=True)
        other()
    np.testing.assert_array_equal(target, -x - 1)


def test_a_failure_is_reported_as_ever():
    model = make_model([make_node("Gather", ["table", "x"], ["y"])], {"x": np.int64([0])}, ["y"], {"table": normal(3)})
    session = Session(model)
    for index in (0, 1, 2):
        assert session.run(None, {"x": np.int64([index])})[0] == normal(3)[index]
    with pytest.raises(DataError, match="Gather"):
        session.run(None, {"x": np.int64([3])})
    with pytest.raises(DataError, match="masked"):
        session.run(None, {"x": np.ma.masked_equal(np.int64([0]), 0)})
