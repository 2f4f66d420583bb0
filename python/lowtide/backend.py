"""An `onnx.backend` implementation. The module itself can be passed to `onnx.backend.test.BackendTest`."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx.backend import base

from ._values import unmasked
from .errors import UsageError
from .session import Session

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_SESSION_OPTIONS = inspect.getfullargspec(Session).kwonlyargs


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise UsageError(f"{len(values)} inputs are given for {len(names)}: {', '.join(map(repr, names))}")
    return dict(zip(names, values, strict=True))


def _declare(name: str, array: NDArray[Any]) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


class BackendRep(base.BackendRep):
    """A prepared model."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def run(self, inputs: Any, **_: object) -> tuple[Any, ...]:
        """Takes one array, a list or a dict. The outputs can be indexed by position or by name."""
        feed = _by_name([port.name for port in self.session.get_inputs()], inputs)
        outputs = base.namedtupledict("Outputs", [port.name for port in self.session.get_outputs()])
        return outputs(*self.session.run(None, feed))


class Backend(base.Backend):
    """Keywords that `Session` has go to it. Others, such as the test runner's tolerances, are ignored."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **_: object) -> bool:
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **keywords: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise UsageError(f"lowtide runs on the CPU, and not on {device}")
        return BackendRep(Session(model, **{key: keywords[key] for key in _SESSION_OPTIONS if key in keywords}))

    @classmethod
    def run_model(cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **keywords: Any) -> tuple[Any, ...]:
        prepared = cls.prepare(model, device, **keywords)
        with prepared.session:
            return prepared.run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: object = None,
        **keywords: Any,
    ) -> tuple[Any, ...]:
        helper = onnx.helper
        given = _by_name([name for name in node.input if name], inputs)
        feed = {name: unmasked(f"input {name!r}", value) for name, value in given.items()}
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        graph = helper.make_graph([node], node.op_type, [_declare(*item) for item in feed.items()], outputs)
        opset = helper.make_opsetid(node.domain, keywords.get("opset_version", onnx.defs.onnx_opset_version()))
        return cls.run_model(helper.make_model(graph, opset_imports=[opset]), feed, device, **keywords)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
