"""ONNX Runtime judges the operators of uncommon_nodes.py, with no budget and with the smallest.

LOWTIDE_JUDGED_NODES sets the number of nodes for each operator.
"""

import contextlib
import os

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors
from single_node import assert_close, run_in_onnx_runtime
from test_operator_refusals import damaged
from uncommon_nodes import UNCOMMON, uncommon_node

import lowtide

NODES = int(os.environ.get("LOWTIDE_JUDGED_NODES", "6"))


def judged(node):
    """The reference implementation stands in for the operators that ONNX Runtime lacks."""
    try:
        return run_in_onnx_runtime(node.model, node.inputs)
    except runtime_errors.NotImplemented:
        return ReferenceEvaluator(node.model).run(None, node.inputs)


@pytest.mark.parametrize("operator", UNCOMMON)
def test_onnx_runtime_agrees(operator):
    for seed in range(NODES):
        node = uncommon_node(operator, seed)
        print(f"seed {seed}:", onnx.helper.printable_node(node.model.graph.node[0]))
        for budget in (None, "min"):
            outputs = lowtide.Session(node.model, budget=budget, threads=1).run(None, node.inputs)
            for got, want in zip(outputs, judged(node), strict=True):
                assert_close(got, np.asarray(want), 2e-5)


@pytest.mark.parametrize("operator", UNCOMMON)
def test_damage_is_refused_or_harmless(operator):
    rng = np.random.default_rng(list(operator.encode()))
    for seed in range(2 * NODES):
        node = uncommon_node(operator, seed)
        with np.errstate(all="ignore"):
            model = damaged(rng, node.model, node.inputs)
        with contextlib.suppress(lowtide.DataError, lowtide.BudgetError):
            assert lowtide.Session(model, budget="64M", threads=1).plan().planned_bytes <= 64 * 2**20
