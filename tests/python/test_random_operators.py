"""The operators that draw random numbers: their distributions, and what their draws depend on."""

import math

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from runner import Runner, make_model

import lowtide

COUNT = 100_000
CHANCES = np.array([0.1, 0, 0.6, 0.3], np.float32)
X = np.full((4, COUNT // 4), 0.3, np.float32)

NODES = {
    "normal": make_node("RandomNormal", [], ["y"], shape=X.shape, mean=2.0, scale=3.0, seed=5.0),
    "normal like": make_node("RandomNormalLike", ["x"], ["y"], mean=2.0, scale=3.0, dtype=onnx.TensorProto.DOUBLE),
    "uniform": make_node("RandomUniform", [], ["y"], shape=X.shape, low=-1.0, high=3.0),
    "uniform like": make_node("RandomUniformLike", ["x"], ["y"], low=-1.0, high=3.0),
    "bernoulli": make_node("Bernoulli", ["x"], ["y"], dtype=onnx.TensorProto.INT32),
    "multinomial": make_node("Multinomial", ["logits"], ["y"], sample_size=COUNT // 4),
}
DISTRIBUTIONS = {
    "normal": lambda v: (1 + math.erf((v - 2) / 3 / math.sqrt(2))) / 2,
    "uniform": lambda v: (v + 1) / 4,
    "bernoulli": lambda v: 1 if v else 0.7,
    "multinomial": lambda v: CHANCES[: v + 1].sum(),
}


def model_of(*nodes):
    with np.errstate(divide="ignore"):
        return make_model(nodes, {"x": X}, ["y"], {"logits": np.log([CHANCES] * 4) + np.float32(9)})


def draw(model, **options):
    return lowtide.Session(model, **options).run(None, {"x": X})[0]


@pytest.mark.parametrize("name", NODES)
def test_the_distribution(name):
    """The bound on the Kolmogorov-Smirnov distance is exceeded by one true sample in 10,000."""
    y = draw(model_of(NODES[name]))
    assert y.shape == X.shape
    assert y.dtype == {"normal like": "float64", "bernoulli": "int32", "multinomial": "int32"}.get(name, "float32")
    for value in np.sort(y, None)[:: COUNT // 200].tolist():
        assert abs((y <= value).mean() - DISTRIBUTIONS[name.split()[0]](value)) < 2.3 / math.sqrt(COUNT)
    assert abs(np.corrcoef(y.flat[1:], y.flat[:-1])[0, 1]) < 4 / math.sqrt(COUNT)


@pytest.mark.parametrize("name", NODES)
def test_draws_follow_the_seed_and_the_run_but_not_the_budget(name):
    model = model_of(NODES[name])
    session = lowtide.Session(model, seed=3)
    first, second = (session.run(None, {"x": X})[0] for _ in range(2))
    np.testing.assert_array_equal(draw(model, seed=3, budget="min"), first)
    assert (first != second).mean() > 0.3
    assert (first != draw(model, seed=4)).mean() > 0.3


def test_equal_nodes_draw_apart_and_one_node_draws_once():
    nodes = [make_node("RandomNormalLike", ["x"], [name]) for name in "ab"]
    assert draw(model_of(*nodes, make_node("Sub", ["a", "b"], ["y"]))).var() == pytest.approx(2, rel=0.03)
    assert not draw(model_of(*nodes, make_node("Sub", ["a", "a"], ["y"])), budget="min").any()


def test_the_command_takes_the_same_seed(tmp_path):
    model = model_of(NODES["normal like"])
    np.testing.assert_array_equal(Runner(tmp_path).run(model, X, "--seed", 3).outputs["y"], draw(model, seed=3))


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (make_node("RandomNormal", [], ["y"]), "the shape is missing"),
        (make_node("RandomUniform", [], ["y"], shape=[2, -1]), "negative size"),
        (make_node("RandomNormalLike", ["x"], ["y"], dtype=onnx.TensorProto.INT32), "of the type int32"),
        (make_node("Multinomial", ["x"], ["y"], sample_size=-1), "cannot draw -1 samples"),
    ],
)
def test_a_mistake_is_named(node, cause):
    with pytest.raises(lowtide.DataError, match=cause):
        draw(model_of(node))
