"""Reads the FX graphs that TorchDynamo makes: what a node is, where it comes from, and how to run it."""

import math
import operator
import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from lowtide.torch import internals
from lowtide.torch.capture.locations import Location, line_of_node
from lowtide.torch.capture.onnx_file import ELEMENT_TYPES
from lowtide.torch.capture.operators.quantisation import size_observer
from lowtide.torch.capture.operators.recurrent import STAND_INS
from lowtide.torch.capture.operators.spectra import PARTS
from lowtide.torch.internals import BUFFERS, PARAMETERS, SUBMODULES, dynamo

CAUSE = "lowtide_cause"  # the key in a foreign node's meta that says why lowtide does not run it
_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
_FOLDED_NODES, _FOLDED_BYTES = 32, 2**16
_RECURRENT_TEMPORARIES = 12  # the values that PyTorch computes for each unit of a recurrent layer, at each step
_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv)
_IN_PLACE = (operator.iadd, operator.isub, operator.imul, operator.itruediv)
_KEYS = re.compile(r"""\['(.*?)'\]|\[(\d+)\]|\.(\w+)|, '(.*?)'\)""")
_SOURCE, _WRAPPED_NUMBER = "lowtide_source", "lowtide_wrapped_number"  # keys in a placeholder's meta


def example_of(node: Node) -> Any:
    """The fake tensor, or other value, that the node had while it was traced. Its sizes may be symbols."""
    return node.meta.get("example_value")


def is_number(node: Node) -> bool:
    """Whether its value is a Python number or a shape, even one that Dynamo passes in a tensor's clothes."""
    example = example_of(node)
    parts = example if isinstance(example, tuple | list) else [example]
    return all(isinstance(part, _NUMBERS) for part in parts)


def is_wrapped_number(node: Node) -> bool:
    return node.meta.get(_WRAPPED_NUMBER, False)


def is_dense_tensor(value: object) -> bool:
    is_strided = isinstance(value, Tensor) and value.layout == torch.strided and not value.is_nested
    return is_strided and value.dtype in ELEMENT_TYPES  # type: ignore[attr-defined]


def can_cross(node: Node) -> bool:
    """Whether its value can pass between lowtide and PyTorch. A complex tensor cannot, nor can a tuple of tensors."""
    return is_dense_tensor(example_of(node)) or is_number(node)


def needs_gradient(node: Node) -> bool:
    return getattr(example_of(node), "requires_grad", False)


def expected_bytes(node: Node) -> int:
    """The size of the node's tensor when it was traced, or 0 if it gives none."""
    example = example_of(node)
    if not is_dense_tensor(example):
        return 0
    return math.prod(map(dynamo.expected_size, example.shape)) * example.element_size()


def allocated_bytes(node: Node) -> int:
    """About what PyTorch allocates to run the node. For a recurrent layer, that is far more than its results."""
    if node.target not in STAND_INS:
        return expected_bytes(node)
    y, *_, state = example_of(node)
    sizes = (*y.shape[:-1], state.shape[0], state.shape[-1])
    return _RECURRENT_TEMPORARIES * math.prod(map(dynamo.expected_size, sizes)) * y.element_size()


def has_changing_shape(node: Node) -> bool:
    return is_dense_tensor(example := example_of(node)) and not all(isinstance(size, int) for size in example.shape)


def _keys_in(source: str) -> list[str]:
    """The attributes and keys along a Python expression, starting with the name of its variable."""
    return ["".join(groups) for groups in _KEYS.findall(source)]


def _path(keys: list[str]) -> str:
    return ".".join(key for key in keys[1:] if key not in (SUBMODULES, PARAMETERS, BUFFERS, "__dict__"))


def _is_float64(node: Node) -> bool:
    return getattr(example_of(node), "dtype", None) == torch.float64


def role_of(node: Node) -> str | None:
    """PARAMETERS or BUFFERS for an input that a layer has registered as one.

    The library's weights are float32, so a float64 parameter counts as a plain input.
    """
    keys = _keys_in(node.meta.get(_SOURCE, ""))
    role = keys[-2] if len(keys) > 2 and keys[-2] in (PARAMETERS, BUFFERS) else None
    return None if role == PARAMETERS and _is_float64(node) else role


def name_of(node: Node) -> str:
    """The name that the user knows an input by, such as "layer1.weight"."""
    keys = _keys_in(node.meta.get(_SOURCE, ""))
    return _path(keys) if role_of(node) else "_".join(keys) or node.name


def location_of(node: Node) -> Location:
    layers = list((node.meta.get("nn_module_stack") or {}).values())
    return Location(_path(_keys_in(layers[-1][0])) if layers else "", *line_of_node(node), node.name)


def evaluate(node: Node, values: Mapping[Node, Any]) -> Any:
    """Runs the node with PyTorch, on real or fake tensors."""
    args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
    if node.op == "call_function":
        return node.target(*args, **kwargs)
    if node.op == "call_method":
        return getattr(args[0], node.target)(*args[1:], **kwargs)
    attribute = operator.attrgetter(node.target)(node.graph.owning_module)
    return attribute(*args, **kwargs) if node.op == "call_module" else attribute


def type_as_tensor(number: Node, users: Iterable[Node]) -> torch.dtype | None:
    """The type of a scalar tensor that all these users could take in place of the number, if there is one."""
    types = set()
    for user in users:
        result, others = example_of(user), [example_of(node) for node in user.all_input_nodes if node is not number]
        is_arithmetic = user.target in _ARITHMETIC or (user.target in _IN_PLACE and user.args[0] is not number)
        if not (is_arithmetic and is_dense_tensor(result) and result.is_floating_point()):
            return None
        dtype = torch.promote_types(result.dtype, torch.float32)
        if [other.dtype for other in others] != [result.dtype] or (dtype != result.dtype and not result.dim()):
            return None
        types.add(dtype)
    return types.pop() if len(types) == 1 and isinstance(example_of(number), torch.SymFloat | torch.SymInt) else None


def constant_of(node: Node) -> Tensor | None:
    """The node's value, if it comes from a few small operators that have no inputs, no other users and no chance."""
    sources, pending = {node}, [node]
    while pending and len(sources) <= _FOLDED_NODES:
        found = set(pending.pop().all_input_nodes) - sources
        sources, pending = sources | found, [*pending, *found]
    for source in sources:
        is_foldable = source.op.startswith("call_") and expected_bytes(source) <= _FOLDED_BYTES
        if pending or not is_foldable or not sources.issuperset(source.users):
            return None
    values: dict[Node, Any] = {}
    with internals.unobserved(), torch.random.fork_rng([]):
        before = torch.get_rng_state()
        for source in sorted(sources):
            values[source] = evaluate(source, values)
        has_drawn = not torch.equal(before, torch.get_rng_state())
    is_on_cpu = all(getattr(value, "is_cpu", True) for value in values.values())  # other devices have other generators
    return values[node] if is_on_cpu and not has_drawn else None


def why_not_traceable(node: Node) -> str | None:
    """Why a capture would lose what the node does, if it would."""
    name = str(getattr(node.target, "__name__", node.target))
    if obstacle := getattr(node.target, "obstacle", None):
        return f"it is an autograd.Function that lowtide cannot capture: {obstacle}"
    if name in ("batch_norm", "instance_norm") and any(role_of(n) and _is_float64(n) for n in node.all_input_nodes):
        return "its running statistics are float64"
    if node.target is size_observer:
        return "it resizes buffers"
    if node.target is torch.view_as_real and node.all_input_nodes[0].op == "placeholder":
        return "its operand is a complex input"
    sizes = (n for n in node.all_input_nodes if n.op == "placeholder" and not is_number(n))
    if node.target in (torch.zeros, torch.ones, torch.empty) and any(sizes):  # as an LSTM does for packed sequences
        return "it takes a size from a tensor"
    if name.startswith("_assert"):
        return "it is an assertion"
    if dynamo.is_part_of_func_transform(node.target):
        return "it belongs to a transform of torch.func"
    if dynamo.is_higher_order(node.target):
        return f"lowtide lacks the operator {name}"
    return "it is kept beside the graph" if node.op in ("get_attr", "call_module") else None


# ---- Preparing a graph ----


def get_data(tensor: Tensor) -> Tensor:
    return tensor.data


def set_data(tensor: Tensor, data: Tensor) -> Tensor:
    tensor.data = data
    return tensor


def _enter_autocast(*options: Any) -> torch.autocast:
    context = torch.autocast(*options)
    context.__enter__()
    return context


def _exit_autocast(context: torch.autocast) -> None:
    context.__exit__(None, None, None)


_PUBLIC_FORMS = {
    dynamo.GET_DATA: get_data,
    dynamo.ENTER_AUTOCAST: _enter_autocast,
    dynamo.EXIT_AUTOCAST: _exit_autocast,
}


def restore_public_forms(module: GraphModule) -> None:
    """Dynamo spells `.data` and autocast with private functions, which have no effect while a capture traces them."""
    for node in list(module.graph.nodes):
        node.target = _PUBLIC_FORMS.get(node.target, node.target)
        if getattr(node.target, "__name__", None) == dynamo.AFTER_SET_DATA:
            node.args[0].target = set_data
            module.graph.erase_node(node)


def _size_observers(module: GraphModule) -> None:
    """A new quantisation observer resizes its buffers. If PyTorch does that first, the graph need not be divided."""
    start = next(node for node in module.graph.nodes if node.op != "placeholder")
    for node in module.graph.find_nodes(op="call_function", target=torch.fused_moving_avg_obs_fake_quant):
        buffers = () if node.kwargs else node.args[3:7]
        if buffers and all(map(role_of, buffers)) and not example_of(buffers[0]).numel():
            channels = dynamo.expected_size(example_of(node.args[0]).shape[node.args[10]])
            with module.graph.inserting_before(start):
                module.graph.call_function(size_observer, (*buffers, channels))


def _complex_inputs_as_pairs(module: GraphModule) -> None:
    """A complex input, such as the weights of a spectral layer, enters lowtide as a view with pairs of real numbers."""
    graph = module.graph
    for node in graph.find_nodes(op="placeholder"):
        example = example_of(node)
        if not (isinstance(example, Tensor) and example.dtype in PARTS and example.layout == torch.strided):
            continue
        users = sorted(user for user in node.users if user.op != "output")
        if not users or example.is_conj():
            continue
        with graph.inserting_before(next(other for other in graph.nodes if other.op != "placeholder")):
            pairs = graph.call_function(torch.view_as_real, (node,))
        with graph.inserting_before(users[0]):
            joined = graph.call_function(torch.view_as_complex, (pairs,))
        with example.fake_mode:
            pairs.meta["example_value"] = torch.view_as_real(example)
        joined.meta["example_value"] = example
        for user in users:
            user.replace_input_with(node, joined)


def prepare(module: GraphModule) -> None:
    """To be called from the backend, since Dynamo forgets the inputs' sources afterwards."""
    for node in module.graph.find_nodes(op="placeholder"):
        node.meta[_SOURCE], node.meta[_WRAPPED_NUMBER] = dynamo.source_of(node), dynamo.holds_a_number(node)
    restore_public_forms(module)
    _size_observers(module)
    _complex_inputs_as_pairs(module)
