"""A graph of many nodes, for timing the planner: residual blocks with squeeze-excite, each with weights of its own."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .cases import CACHE, creating, save_arrays

CHANNELS = 16
SHAPE = (1, CHANNELS, 128, 128)


class Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def node(self, operator: str, *inputs: str, **attributes: object) -> str:
        name = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def conv(self, x: str, taps: int, groups: int = 1) -> str:
        values = self.random.normal(0, 0.05, (CHANNELS, CHANNELS // groups, taps, taps)).astype(np.float32)
        self.weights.append(numpy_helper.from_array(values, f"weight{len(self.weights)}"))
        return self.node("Conv", x, self.weights[-1].name, pads=[taps // 2] * 4, group=groups)

    def block(self, x: str) -> str:
        """Adds one residual block, of ten nodes."""
        y = self.node("Relu", self.conv(x, 3))
        y = self.node("Relu", self.conv(y, 3, groups=CHANNELS))
        gate = self.node("Sigmoid", self.conv(self.node("GlobalAveragePool", y), 1))
        return self.node("Add", x, self.conv(self.node("Mul", y, gate), 1))


def large_graph_case(nodes: str) -> Path:
    case = CACHE / "graphs" / nodes
    if not case.exists():
        builder, last = Builder(), "input"
        while len(builder.nodes) < int(nodes):
            last = builder.block(last)
        first, result = (helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, SHAPE) for end in ("input", last))
        graph = helper.make_graph(builder.nodes, "large", [first], [result], builder.weights)
        with creating(case) as folder:
            onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "model.onnx")
            save_arrays(folder / "inputs", {"input": builder.random.random(SHAPE, np.float32)})
    return case
