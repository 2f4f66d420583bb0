"""Runs torch.export on a module, undoes its side effects on the module, and notes those that a graph cannot repeat."""

from __future__ import annotations

import gc
import io
import sys
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import torch
from torch import Tensor, distributed, nn

from lowtide.errors import CaptureError
from lowtide.torch import internals
from lowtide.torch.internals import BUFFERS, PARAMETERS, registry
from lowtide.torch.structure import Structure, flatten

from .averages import averaging_in_tensors
from .dynamic_sizes import DynamicSizes
from .generators import PythonGenerators
from .locations import LOCATION, ROOT, WRAP_THE_PARTS, Location, location_of_frames, refusal
from .watch import Watch

UNRECORDED = "lowtide_unrecorded"  # the key in a node's meta that is true if autograd did not record the node
AUTOCAST = "lowtide_autocast"  # the key in a node's meta for the types of the devices on which autocast was on
_CONTAINERS = (dict, list, set, deque)
_DEPTH = 3  # how deep inside nested containers a change is noticed
_MISSING = object()


@dataclass
class Trace:
    """An exported program, and what else tracing found. `Captured` describes the fields that it shares."""

    program: Any = None  # returns the distinct tensors that the module computes, and then the new `replaced` buffers
    sizes: DynamicSizes | None = None
    results: Structure = field(default_factory=lambda: Structure(Tensor))
    sources: list[int] = field(default_factory=list)  # for each tensor in `results`: i for result i, ~i for input i
    replaced: list[str] = field(default_factory=list)  # the buffers that another tensor is assigned to
    assigned: list[str] = field(default_factory=list)
    problems: list[tuple[str, Location]] = field(default_factory=list)
    gradient_problems: list[tuple[str, Location]] = field(default_factory=list)

    def release(self) -> None:
        """Frees the program. It is full of reference cycles, and PyTorch would keep it until the next export."""
        self.program = None
        internals.forget_last_export()
        gc.collect()


def named_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Parameters and buffers, under all their names."""
    return dict(chain(module.named_parameters(remove_duplicate=False), module.named_buffers(remove_duplicate=False)))


def may_train(tensor: Tensor) -> bool:
    """Whether a graph is to let gradients reach this parameter or buffer."""
    return isinstance(tensor, nn.Parameter) or tensor.requires_grad


@contextmanager
def proper_parameters(module: nn.Module) -> Iterator[None]:
    """Makes parameters of the plain tensors that functional_call swaps in, which torch.export would refuse."""
    tables = [registry(part, PARAMETERS) for part in module.modules()]
    places = [(table, name, tensor) for table in tables for name, tensor in table.items()]
    places = [place for place in places if not isinstance(place[2], nn.Parameter | None)]
    proper = {id(tensor): nn.Parameter(tensor.detach(), tensor.requires_grad) for _, _, tensor in places}
    try:
        for table, name, tensor in places:
            table[name] = proper[id(tensor)]
        yield
    finally:
        for table, name, tensor in places:
            table[name] = tensor


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _containers_in(value: Any, depth: int = _DEPTH) -> Iterator[Any]:
    if isinstance(value, _CONTAINERS):
        yield value
    if depth and isinstance(value, (*_CONTAINERS, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _containers_in(item, depth - 1)


class Snapshot:
    """A shallow copy of every layer's attributes, and of the contents of the containers among them."""

    def __init__(self, module: nn.Module) -> None:
        self.modules = [(path, part, dict(vars(part))) for path, part in module.named_modules()]
        self.contents = {
            id(value): (value, list(value.items() if isinstance(value, dict) else value))
            for _, _, attributes in self.modules
            for attribute in attributes.values()
            for value in _containers_in(attribute)
        }

    def _refilled(self, value: Any) -> bool:
        if id(value) not in self.contents:
            return False
        before = self.contents[id(value)][1]
        if isinstance(value, dict):
            return [(key, id(item)) for key, item in value.items()] != [(key, id(item)) for key, item in before]
        return list(map(id, value)) != list(map(id, before))

    def changes(self) -> Iterator[str]:
        """The names of the attributes that have changed since the snapshot, apart from parameters and buffers."""
        for path, part, before in self.modules:
            for name, value in vars(part).items():
                old = before.get(name, _MISSING)
                same = value is old or (
                    type(value) is type(old) and isinstance(old, (int, float, str)) and value == old
                )
                # weight_norm, spectral_norm, pruning and recurrent layers derive attributes from their parameters.
                derived = not registry(part, PARAMETERS).keys().isdisjoint((f"{name}_v", f"{name}_orig"))
                derived |= name.startswith(internals.FLAT_WEIGHTS_PREFIX)
                changed = not same or any(map(self._refilled, _containers_in(value)))
                if changed and not derived and name not in (BUFFERS, PARAMETERS):
                    yield _joined(path, name)

    def replaced(self, key: str) -> Iterator[tuple[str, str, Tensor | None, Tensor | None]]:
        """For each buffer or parameter that was assigned to: its layer, its name, and its old and new tensors."""
        for path, _, attributes in self.modules:
            before = dict(self.contents[id(attributes[key])][1])
            for name, tensor in attributes[key].items():
                if tensor is not before.get(name):
                    yield path, _joined(path, name), before.get(name), tensor

    def restore(self) -> None:
        for _, part, attributes in self.modules:
            vars(part).clear()
            vars(part).update(attributes)
        for container, contents in self.contents.values():
            if self._refilled(container):
                container.clear()
                (container.update if isinstance(container, (dict, set)) else container.extend)(contents)


def _refuse_shared_statistics(module: nn.Module) -> None:
    if not (distributed.is_available() and distributed.is_initialized()):
        return
    for path, part in module.named_modules():
        if isinstance(part, nn.SyncBatchNorm) and part.training and distributed.get_world_size(part.process_group) > 1:
            problem = f"SyncBatchNorm exchanges statistics between processes; use BatchNorm, or {WRAP_THE_PARTS}"
            raise refusal(module, [(problem, Location(path))])


class _Flat(nn.Module):
    """Gives torch.export a module that takes and returns nothing but tensors."""

    def __init__(self, module: nn.Module, call: Callable[[Sequence[Tensor]], tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.add_module(ROOT, module)
        self.call = call

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return self.call(tensors)


def _replacements(snapshot: Snapshot, trace: Trace) -> list[Tensor]:
    """The new tensors of the buffers that are assigned to, as in `self.mean = 0.9 * self.mean + ...`."""
    tensors = []
    for _, name, old, new in snapshot.replaced(BUFFERS):
        if old is None or new is None:
            trace.assigned.append(name)
        else:
            trace.replaced.append(name)
            tensors.append(new.clone())
    for path, name, _, _ in snapshot.replaced(PARAMETERS):
        trace.problems.append((f"forward() makes the parameter '{name}'; make it in __init__", Location(path)))
    return tensors


def _distinct_results(result: Any, inputs: Sequence[Tensor], trace: Trace) -> tuple[Tensor, ...]:
    tensors, trace.results = flatten(result)
    given = {id(tensor): ~index for index, tensor in enumerate(inputs)}
    computed = {id(tensor): tensor for tensor in tensors if id(tensor) not in given}
    sources = given | {key: index for index, key in enumerate(computed)}
    trace.sources = [sources[id(tensor)] for tensor in tensors]
    return tuple(computed.values())


def _mark_nodes(where: Callable[[], Location] | None, tensors: Iterable[Tensor]) -> None:
    """Gives each node its location and the state of autocast, and marks those for which gradients have been turned off.

    torch.export misses some changes of the grad mode: inference_mode, and no_grad inside PyTorch's own functions.
    """
    tracer, differentiates = internals.active_tracer(), torch.is_grad_enabled()
    create_node = tracer.create_node
    kinds = list(filter(torch.amp.is_autocast_available, {"cpu", *(tensor.device.type for tensor in tensors)}))

    def marking(*args: Any, **kwargs: Any) -> torch.fx.Node:
        node = create_node(*args, **kwargs)
        node.meta[UNRECORDED] = differentiates and not torch.is_grad_enabled()
        node.meta[AUTOCAST] = {
            kind: torch.get_autocast_dtype(kind) for kind in kinds if torch.is_autocast_enabled(kind)
        }
        if where:
            node.meta[LOCATION] = where()
        return node

    tracer.create_node = marking


def _call(module: nn.Module, arguments: Structure, tensors: Sequence[Tensor], watch: Watch, trace: Trace) -> Any:
    """Calls the module inside the trace, and undoes its side effects there, so that torch.export never sees them."""
    args, kwargs = arguments.rebuild(tensors)
    with ExitStack() as stack:
        stack.enter_context(averaging_in_tensors(module.modules()))
        snapshot, generators = Snapshot(module), PythonGenerators.now()
        stack.callback(generators.restore)
        stack.callback(snapshot.restore)
        with watch:
            result = module(*args, **kwargs)
        trace.gradient_problems = watch.problems
        if PythonGenerators.now() != generators:
            problem = (
                "forward() draws from Python's or NumPy's generator, and a graph would keep one draw; use torch.rand"
            )
            trace.problems.append((problem, Location()))
        trace.assigned = list(snapshot.changes())
        return *_distinct_results(result, tensors, trace), *_replacements(snapshot, trace)


def _placeholders(module: nn.Module, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """A distinct fake tensor for each input. A meta tensor stands for one on the module's device.

    They keep their strides, which decide whether `reshape` and `contiguous` copy, and so what a later write reaches.
    """
    home = next((tensor.device for tensor in module.parameters()), torch.device("cpu"))
    with internals.FakeTensorMode():
        return tuple(
            torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device=home if t.is_meta else t.device)
            for t in tensors
        )


def _explained(module: nn.Module, error: Exception, location: Location | None) -> CaptureError:
    location = location or location_of_frames(module, traceback.walk_tb(error.__traceback__))
    if internals.is_data_dependent(error) or ".numpy()" in str(error):
        problem = "a branch, a size or a Python value depends on a tensor's contents; "
        problem += f"compute it in tensors, as with torch.where, or {WRAP_THE_PARTS}"
    else:
        problem = f"forward() raised {type(error).__name__}: " + str(error).strip().partition("\n")[0]
    return refusal(module, [(problem, location)])


@contextmanager
def _quiet() -> Iterator[None]:
    """Hides the partial graph and the logs that torch.export prints when it fails, and its own deprecation warnings."""
    with warnings.catch_warnings(), redirect_stderr(io.StringIO()) as held, internals.without_error_logs():
        warnings.filterwarnings("ignore", category=FutureWarning, message=".*LeafSpec")
        yield
    print(held.getvalue(), end="", file=sys.stderr)


def trace_module(
    module: nn.Module,
    tensors: Sequence[Tensor],
    arguments: Structure,
    sizes: DynamicSizes | None,
    where: Callable[[], Location] | None,
) -> Trace:
    """Traces the module in the caller's grad mode, since forward() may ask what that is."""
    _refuse_shared_statistics(module)
    trace, state, grad_mode = Trace(sizes=sizes), named_tensors(module), torch.is_grad_enabled()

    def call(inputs: Sequence[Tensor]) -> Any:
        _mark_nodes(where, [*inputs, *state.values()])
        if sizes:
            sizes.follow(inputs)
        fakes = {id(state[name]): fake for name, fake in named_tensors(module).items()}
        return _call(module, arguments, inputs, Watch(module, fakes, where), trace)

    flat, snapshot = _Flat(module, call), Snapshot(module)
    try:
        with _quiet(), internals.without_leaked_hooks(), torch.inference_mode(False), torch.set_grad_enabled(grad_mode):
            dynamic = (sizes.dynamic_shapes,) if sizes else None
            trace.program = torch.export.export(
                flat, _placeholders(module, tensors), dynamic_shapes=dynamic, strict=False
            )
    except (CaptureError, MemoryError):
        raise
    except Exception as error:
        raise _explained(module, error, where() if where else None) from error
    finally:
        snapshot.restore()  # torch.export replaces lists and dicts by copies, but other code may share the originals
    return trace
