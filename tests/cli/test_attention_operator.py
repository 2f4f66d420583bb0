"""ONNX's Attention over many tokens runs in a budget far below its scores, and gives the specification's results."""

import numpy as np
import pytest
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from runner import MIB, make_model
from single_node import assert_close, normal

TOKENS, FEATURES = 2000, 16  # One head's scores take 15 MiB.
RANDOM = np.random.default_rng(0)
PADDING = np.arange(TOKENS).reshape(1, 1, 1, -1) < 1700


def tokens(heads=2, count=TOKENS):
    return normal(RANDOM, 1, heads, count, FEATURES)


CASES = {
    "plain": lambda: ([tokens(), tokens(), tokens()], {}),
    "causal": lambda: ([tokens(), tokens(), tokens()], {"is_causal": 1}),
    "capped": lambda: ([tokens(), tokens(), tokens()], {"softcap": 2.0}),
    "grouped": lambda: ([tokens(4), tokens(), tokens()], {}),
    "padded": lambda: ([tokens(), tokens(), tokens(), PADDING], {}),
    "masked": lambda: ([tokens(), tokens(), tokens(), RANDOM.random((TOKENS, TOKENS)) < 0.5], {}),
    "causal_with_bias": lambda: ([tokens(), tokens(), tokens(), normal(RANDOM, TOKENS, TOKENS)], {"is_causal": 1}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_operator_holds_no_scores(lowtide, name):
    operands, attributes = CASES[name]()
    inputs = {f"x{i}": x for i, x in enumerate(operands)}
    model = make_model([make_node("Attention", list(inputs), ["y"], **attributes)], inputs, ["y"], opset=23)
    result = lowtide.run(model, inputs, "--budget", 7 * MIB, "--threads", 2)
    result.assert_promise_kept(7 * MIB)
    assert_close(result.outputs["y"], ReferenceEvaluator(model).run(None, inputs)[0], 1e-5)
    assert '"attention"' in lowtide.plan(model, inputs).stdout


def test_keys_and_values_larger_than_the_budget_stream(lowtide):
    inputs = {"q": normal(RANDOM, 1, 1, 700, 256), "k": normal(RANDOM, 1, 1, 9000, 256)}
    model = make_model([make_node("Attention", ["q", "k", "k"], ["y"])], inputs, ["y"], opset=23)
    result = lowtide.run(model, inputs, "--budget", 8 * MIB, "--threads", 2)
    result.assert_promise_kept(8 * MIB)
    assert_close(result.outputs["y"], ReferenceEvaluator(model).run(None, inputs)[0], 1e-5)
