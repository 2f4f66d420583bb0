"""Captures a segment's directional derivative, which is what a second derivative through it needs.

A backward pass maps g to Jᵀg. For a gradient v of that result, ⟨v, Jᵀg⟩ = ⟨Jv, g⟩. Forward-mode differentiation
computes Jv with ordinary operators, so its graph is captured, planned and differentiated like any other.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.fx import GraphModule, Node
from torch.overrides import TorchFunctionMode

from lowtide.torch import internals
from lowtide.torch.capture import capture
from lowtide.torch.capture.operators.intrinsics import dropped

from .autograd import no_second_derivative
from .invocation import Invocation
from .nodes import evaluate, get_data
from .outside import may_call
from .segment import Capture, Spec

aten = torch.ops.aten


def _normalised(x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    centred = (wide := x.to(torch.promote_types(x.dtype, torch.float32))) - wide.mean(axes, keepdim=True)
    return centred * (centred.square().mean(axes, keepdim=True) + eps).rsqrt()


def _by_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (x.dim() - 2))


def _channel_norm(function: Any, x: Tensor, given: Mapping[str, Any]) -> Tensor:
    if function is F.group_norm:
        y = _normalised(x.reshape(len(x), given["num_groups"], -1), [2], given["eps"]).reshape(x.shape)
    elif given.get("training") or given.get("use_input_stats"):
        y = _normalised(x, [*([0] if function is F.batch_norm else []), *range(2, x.dim())], given["eps"])
    else:
        y = (x - _by_channel(given["running_mean"], x)) * _by_channel(given["running_var"] + given["eps"], x).rsqrt()
    y = y if given["weight"] is None else y * _by_channel(given["weight"], x)
    return y if given["bias"] is None else y + _by_channel(given["bias"], x)


def _layer_norm(x: Tensor, given: Mapping[str, Any]) -> Tensor:
    y = _normalised(x, list(range(-len(given["normalized_shape"]), 0)), given["eps"])
    y = y if given["weight"] is None else y * given["weight"]
    return y if given["bias"] is None else y + given["bias"]


_DROPOUTS = (F.dropout, F.dropout1d, F.dropout2d, F.dropout3d)


def _dropout(function: Any, x: Tensor, given: Mapping[str, Any]) -> Tensor:
    if not (given["training"] and given["p"]):
        return x
    is_batched = function is F.dropout2d or x.dim() == (3 if function is F.dropout1d else 5)
    shape = x.shape if function is F.dropout else x.shape[: 1 + is_batched]
    mask = dropped(torch.ones(shape, dtype=x.dtype, device=x.device), given["p"])
    mask = mask.reshape(*shape, *[1] * (x.dim() - len(shape)))
    return x.mul_(mask) if given["inplace"] else x * mask


class _SpelledOut(TorchFunctionMode):
    """Spells out normalisations, whose kernels would move the running statistics again and hide the batch's own, and
    dropout, which has to draw what it drew in the first pass.
    """

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function not in (F.batch_norm, F.instance_norm, F.group_norm, F.layer_norm, *_DROPOUTS):
            return function(*args, **(kwargs or {}))
        bound = inspect.signature(function).bind(*args, **(kwargs or {}))
        bound.apply_defaults()
        x, given = bound.arguments["input"], bound.arguments
        if function in _DROPOUTS:
            return _dropout(function, x, given)
        return (_layer_norm(x, given) if function is F.layer_norm else _channel_norm(function, x, given)).to(x.dtype)


def _values_for(node: Node, values: Mapping[Node, Any]) -> Mapping[Node, Any]:
    """Forward mode ignores `no_grad` and `.data`, and an ATen trace forgets them. Both keep to `detach`."""
    if torch.is_grad_enabled() and node.target is not get_data:
        return values
    return {n: x.detach() if isinstance(x := values[n], Tensor) else x for n in node.all_input_nodes}


def _outputs(original: Capture, tensors: Mapping[str, Tensor]) -> dict[int, Tensor]:
    """The original's outputs by their numbers, from its inputs and weights by their names."""
    values = dict(zip(original.segment.operands, original.operands_from(tensors), strict=True))
    for node in original.segment.nodes:
        values[node] = evaluate(node, _values_for(node, values))
    return original.outputs_from([values[node] for node in original.segment.nodes])


def _trace(
    original: Capture, tensors: Mapping[str, Tensor], moved: Sequence[str], wanted: Sequence[int]
) -> GraphModule:
    """The graph from a direction for each `moved` tensor, and all tensors, to the `wanted` outputs' derivatives."""
    device = Invocation.of(list(tensors.values()), {}).device

    def derivatives(*operands: Tensor) -> Any:
        named = dict(zip(tensors, operands[len(moved) :], strict=True))

        def run(*primals: Tensor) -> list[Tensor]:
            autocast = torch.autocast(device.type, original.autocast, original.autocast is not None, False)
            with autocast, _SpelledOut():
                outputs = _outputs(original, named | dict(zip(moved, primals, strict=True)))
            return [outputs[number] for number in wanted]

        return torch.func.jvp(run, tuple(named[name] for name in moved), operands[: len(moved)])[1]

    # Forward mode has no formula for oneDNN's LSTM.
    without_onednn = torch.backends.mkldnn.flags(False, None, None, None)
    with internals.FakeTensorMode(), internals.without_error_logs(), without_onednn:
        fakes = [Spec.of(tensor).zeros() for tensor in (*(tensors[name] for name in moved), *tensors.values())]
        return internals.trace_operators(derivatives, *fakes, pre_dispatch=False)


def _softplus_backward(tangent: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    return torch.where(x * beta > threshold, tangent, tangent * (x * beta).sigmoid())


def _elu_backward(tangent: Tensor, alpha: float, scale: float, rate: float, is_result: bool, x: Tensor) -> Tensor:
    below = x + alpha * scale if is_result else alpha * scale * (x.clamp(max=0) * rate).exp()
    return tangent * torch.where(x <= 0, below * rate, scale)


# PyTorch's decompositions of these two overflow in the branch that they do not take, which makes their gradients NaN.
_REPLACEMENTS = {
    aten.softplus_backward.default: _softplus_backward,
    aten.elu_backward.default: _elu_backward,
    aten._efficientzerotensor.default: aten.zeros.default,  # the tangent of a constant
}


def _tidied(graph: GraphModule) -> GraphModule:
    """Also drops the unused operators with which forward mode works out shapes. Unused draws still count."""
    for node in graph.graph.nodes:
        node.target = _REPLACEMENTS.get(node.target, node.target)
    for node in reversed(graph.graph.nodes):
        if not internals.is_operator(node.target) or node.users or internals.schema_of(node.target).is_mutable:
            continue
        if torch.Tag.nondeterministic_seeded not in node.target.tags and node.target.namespace == "aten":
            graph.graph.erase_node(node)
    graph.recompile()
    return graph


class _Tangents(nn.Module):
    def __init__(self, graph: GraphModule, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.run, self.names = graph.forward, list(state)
        for name, tensor in state.items():
            role = internals.PARAMETERS if tensor.requires_grad else internals.BUFFERS
            internals.registry(self, role)[name] = tensor

    def forward(self, *inputs: Tensor) -> Any:
        return self.run(*inputs, *(getattr(self, name) for name in self.names))


def invocation_of(original: Capture, tensors: Mapping[str, Tensor], directions: Sequence[Tensor]) -> Invocation:
    inputs, state = list(tensors.values())[: len(original.captured.inputs)], list(tensors.values())
    return Invocation.of([*directions, *inputs], {f"state_{i}": x for i, x in enumerate(state[len(inputs) :])})


def capture_tangents(
    original: Capture, tensors: Mapping[str, Tensor], directions: Mapping[str, Tensor], wanted: Sequence[int]
) -> Capture:
    """`tensors` are the operands of the original's pass. The capture takes what `invocation_of` gives."""
    invocation = invocation_of(original, tensors, list(directions.values()))
    try:
        graph = _tidied(_trace(original, tensors, list(directions), wanted))
        captured = capture(_Tangents(graph, invocation.tensors), invocation.inputs, may_call=may_call)
    except Exception as error:
        detail = " ".join(str(error).split("\n")[:2]).partition(";")[0]
        raise no_second_derivative(f"its derivative cannot be captured ({detail})") from error
    if captured.draws != original.captured.draws:
        raise no_second_derivative("it draws random numbers that its derivative could not draw again")
    return Capture(captured, original.segment)
