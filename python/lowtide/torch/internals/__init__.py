"""PyTorch's private APIs, under plain names. No module outside this package may use one, and a test checks that.

PyTorch may change any of these in any release, so this is what to read when a new version breaks lowtide. This file
imports only what `import torch` has already loaded. The others load TorchDynamo.
"""

from __future__ import annotations

import logging
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch._subclasses import fake_tensor
from torch.autograd.graph import Node
from torch.fx.experimental import proxy_tensor
from torch.utils import _python_dispatch
from torch.utils._python_dispatch import TorchDispatchMode

# ---- Modules ----

BatchNorm = nn.modules.batchnorm._BatchNorm  # the base class of BatchNorm1d to 3d, and of SyncBatchNorm

# The keys under which a module's __dict__ has its registries.
PARAMETERS, BUFFERS, SUBMODULES = "_parameters", "_buffers", "_modules"
FORWARD_PRE_HOOKS, FORWARD_HOOKS = "_forward_pre_hooks", "_forward_hooks"

FLAT_WEIGHTS_PREFIX = "_flat_weight"  # of the attributes in which a recurrent layer caches its parameters
REPLICATE_METHOD = "_replicate_for_data_parallel"  # DataParallel calls it to copy a module for each device
VALIDATE_ARGUMENTS = "_validate_args"  # the attribute of Distribution that turns on its checks of values
CHECKPOINT_INPUTS_FUNCTION = "_NoopSaveInputs"  # the autograd function with which a checkpoint saves its inputs


def registry(module: nn.Module, key: str) -> dict[Any, Any]:
    """The dictionary itself in which the module keeps its parameters, buffers, submodules or one kind of hook."""
    return getattr(module, key)


# ---- Tensors ----


def version_of(tensor: Tensor) -> int:
    """Autograd's count of the in-place writes to the tensor. An inference tensor has none."""
    return tensor._version


def is_view(tensor: Tensor) -> bool:
    return tensor._is_view()


def is_zero_tensor(tensor: Tensor) -> bool:
    """True for autograd's efficient zeros, which have a shape but no memory."""
    return tensor._is_zerotensor()


def has_storage(tensor: Tensor) -> bool:
    """False for the wrappers that vmap and its like put around tensors."""
    return torch._C._has_storage(tensor)


def set_is_parameter(tensor: Tensor, is_parameter: bool) -> None:
    """Decides what `isinstance(tensor, nn.Parameter)` answers for an instance of a tensor subclass."""
    tensor._is_param = is_parameter


def as_subclass(cls: type, tensor: Tensor) -> Any:
    """An instance of `cls` that shares the tensor's storage, without its autograd history."""
    return Tensor._make_subclass(cls, tensor)


def wrapper_subclass(cls: type, shape: tuple[int, ...], **metadata: Any) -> Any:
    """An instance of `cls` whose storage has a size but no memory. `cls` must define `__torch_dispatch__`."""
    return Tensor._make_wrapper_subclass(cls, shape, **metadata)


NO_TORCH_FUNCTION = torch._C._disabled_torch_function_impl  # as `__torch_function__`, turns that protocol off


def assert_on_device(condition: Tensor, message: str) -> None:
    """Fails if the one-element tensor is false, without waiting for the device."""
    torch._assert_async(condition, message)


# ---- Autograd ----


def gradient_hook_count(tensor: Tensor) -> int:
    """How many functions have been given to the tensor's `register_hook`."""
    return len(tensor._backward_hooks or ())


def post_accumulate_hooks(tensor: Tensor) -> list[Callable[[Tensor], None]]:
    """The functions that were given to the tensor's `register_post_accumulate_grad_hook`."""
    return list((tensor._post_accumulate_grad_hooks or {}).values())


def sequence_number(node: Node) -> int:
    """Autograd numbers the nodes of each thread in the order in which it makes them."""
    return node._sequence_nr()


def next_sequence_number() -> int:
    """The number that this thread's next autograd node will get."""
    return torch.autograd._get_sequence_nr()


def running_backward_node() -> Node | None:
    """The node that autograd is executing on this thread, or None outside a backward pass."""
    return torch._C._current_autograd_node()


RUN_BACKWARD = "_engine_run_backward"  # the function in torch.autograd that starts every backward pass


def is_gradient_asked_for(tensor: Tensor) -> bool:
    """Whether it is among the `inputs` of a backward pass that is running. Only the caller's frame still has those."""
    frames = (frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top))
    starts = (frame.f_locals for frame in frames if frame.f_code.co_name == RUN_BACKWARD)
    return any(x is tensor for start in starts for x in start["args"][3])


def save_a_copy(node: Node, index: int) -> None:
    """Replaces a tensor that an autograd function has saved by a copy, unless hooks have taken it or it is freed."""
    with suppress(RuntimeError):
        node._raw_saved_tensors[index].register_hooks(lambda tensor: tensor.detach().clone(), lambda copy: copy)


def backward_retains_graph() -> bool:
    """Whether the running backward pass was started with `retain_graph=True`."""
    return torch._C._autograd._get_current_graph_task_keep_graph()


def after_backward(callback: Callable[[], None]) -> None:
    """Has the running backward pass call it at its end, unless that pass fails."""
    torch.autograd.Variable._execution_engine.queue_callback(callback)


def is_inside_ddp() -> bool:
    """Whether a DistributedDataParallel is calling its module."""
    return nn.parallel.DistributedDataParallel._get_active_ddp_module() is not None


def process_group_named(name: str) -> Any:
    return torch.distributed.distributed_c10d._resolve_process_group(name)


def is_under_func_transform() -> bool:
    """Whether the caller is inside `vmap`, `grad` or another transform of `torch.func`."""
    return torch._C._are_functorch_transforms_active()


# ---- Operators and the dispatcher ----

AUTOCAST_IPU_KEY = torch._C.DispatchKey.AutocastIPU  # an autocast dispatch key for which PyTorch registers no kernels


class DispatchMode(TorchDispatchMode):
    """Intercepts each ATen operator below autograd, in `__torch_dispatch__`."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # PyTorch's guard against torch.compile would only add time to each operator


def _set_dynamo_avoids_modes(avoids: bool) -> None:
    _python_dispatch._is_in_any_mode_without_ignore_compile_internals = avoids
    _python_dispatch.set_is_in_mode_without_ignore_compile_internals(avoids)


class ModeBesideDynamo(TorchDispatchMode):
    """A dispatch mode under which TorchDynamo still compiles. Its own frames are never compiled."""

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return True

    @contextmanager
    def active(self) -> Iterator[None]:
        """Unlike `with mode`, it leaves alone the global flags that threads would restore in the wrong order.

        The exception is the one with which a mode further out makes Dynamo run everything as plain Python.
        """
        with ExitStack() as stack:
            if _python_dispatch.is_in_any_mode_without_ignore_compile_internals():
                stack.callback(_set_dynamo_avoids_modes, True)
                _set_dynamo_avoids_modes(False)
            torch._C._push_on_torch_dispatch_stack(self)
            stack.callback(torch._C._pop_torch_dispatch_stack, None)
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Takes all modes of this class off the thread's stack, and leaves the others."""
        stack = [torch._C._pop_torch_dispatch_stack(None) for _ in range(torch._C._len_torch_dispatch_stack())][::-1]
        others = [mode for mode in stack if not isinstance(mode, type(self))]
        for mode in others:
            torch._C._push_on_torch_dispatch_stack(mode)
        try:
            yield
        finally:
            for _ in others:
                torch._C._pop_torch_dispatch_stack(None)
            for mode in stack:
                torch._C._push_on_torch_dispatch_stack(mode)


@contextmanager
def unobserved() -> Iterator[None]:
    """Hides the block from this thread's dispatch modes, and from the saved-tensor hooks of a checkpoint around it."""
    with _python_dispatch._disable_current_modes(), ExitStack() as stack:
        while hooks := torch._C._autograd._top_saved_tensors_default_hooks(True):
            torch._C._autograd._pop_saved_tensors_default_hooks()
            stack.callback(torch._C._autograd._push_saved_tensors_default_hooks, *hooks)
        yield


def is_operator(target: object) -> bool:
    """Whether it is an overload of a registered operator, and not a Python function or a higher-order operator."""
    return hasattr(target, "_schema")


def schema_of(op: Any) -> Any:
    """The overload's FunctionSchema: its name, its arguments and results, and which of them alias or are written."""
    return op._schema


def name_of(op: Any) -> str:
    """The operator's name without its overload. Only a namespace other than ATen's is kept."""
    return op._schema.name.removeprefix("aten::")


def has_kernel(op: Any, key: str) -> bool:
    """Whether a kernel is registered for the overload under the dispatch key of that name."""
    return torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key)


def operators_with_kernel(key: str) -> list[str]:
    """The overloads that have a kernel under the dispatch key of that name, each as "aten::name.overload"."""
    return torch._C._dispatch_get_registrations_for_dispatch_key(key)


def call_composite(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Runs the kernel that defines the operator by calls of other operators."""
    return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def convolution_backend(x: Tensor, weight: Tensor, *geometry: Any) -> str:
    """The name of the kernel that PyTorch would choose. `geometry` is `aten.convolution`'s arguments after the bias."""
    return torch._C._select_conv_backend(x, weight, None, *geometry).name


def with_dispatch_key(key: Any) -> AbstractContextManager[None]:
    """Sends this thread's operators through the key's kernels, whatever their tensors are."""
    included = torch._C._dispatch_tls_local_include_set().add(key)
    return torch._C._ForceDispatchKeyGuard(included, torch._C._dispatch_tls_local_exclude_set().remove(key))


def without_dispatch_key(key: Any) -> AbstractContextManager[None]:
    """Makes this thread's operators skip the key's kernels."""
    return torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(key))


def without_dispatch() -> AbstractContextManager[None]:
    """Makes this thread's operators skip every `__torch_dispatch__`, of modes and of tensor subclasses."""
    return torch._C._DisableTorchDispatch()


def without_autocast() -> AbstractContextManager[None]:
    """Turns autocast off on this thread, for all devices at once."""
    return torch._C._DisableAutocast()


# ---- Symbolic sizes ----


def expression_of(number: Any) -> Any:
    """The SymPy expression of a SymInt, SymFloat or SymBool, simplified by the guards so far."""
    return number.node.expr


def example_of(number: Any) -> Any:
    """What a symbolic number is for the example inputs, or None if it depends on their contents. Adds no guard."""
    return number.node.hint


def always_holds(condition: torch.SymBool) -> bool:
    """Whether the condition follows from the guards so far. Adds no guard."""
    return condition.node.statically_known_true("", 0)


def expression_text(expression: Any, names: dict[Any, str]) -> str:
    """The expression as Python, with these names for its symbols."""
    from torch.utils._sympy.printers import PythonPrinter

    return PythonPrinter().doprint(expression.xreplace({symbol: type(symbol)(name) for symbol, name in names.items()}))


def sizes_may_be_one(enabled: bool) -> AbstractContextManager[None]:
    """Keeps PyTorch from assuming that a dynamic size is at least 2, and from fixing one whose example is 1."""
    from torch.fx.experimental import _config

    return _config.patch(backed_size_oblivious=enabled)


def with_symbolic_kernels() -> AbstractContextManager[None]:
    """Prefers the Python definitions of composite operators, since some of those in C++ refuse symbolic sizes."""
    return torch._C._EnablePythonDispatcher()


_LAYOUT_QUESTIONS = {"suggest_memory_format", "is_contiguous_for_memory_format", "_broadcast_in_dim_meta", "meta_copy_"}


def _is_asking_about_layout() -> bool:
    return any(frame.f_code.co_name in _LAYOUT_QUESTIONS for frame, _ in traceback.walk_stack(None))


@contextmanager
def watching_guards(fake: Tensor, ignores: Callable[[], bool], note: Callable[[Any], None]) -> Iterator[None]:
    """Calls `note` with each new guard on the sizes of this fake tensor and of the others in its trace.

    A branch follows the example and leaves no guard while `ignores()` is true, or if it only decides a tensor's
    strides. Using a size as an int always leaves one.
    """
    sizes = fake.fake_mode.shape_env
    evaluate, noted = sizes.evaluate_expr, len(sizes.guards)

    def watched(expression: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal noted
        is_branch = expression.is_Relational or expression.is_Boolean
        with sizes.suppress_guards() if is_branch and (ignores() or _is_asking_about_layout()) else ExitStack():
            result = evaluate(expression, *args, **kwargs)
        for guard in sizes.guards[noted:]:
            note(guard.expr)
        noted = len(sizes.guards)
        return result

    sizes.evaluate_expr = watched
    try:
        yield
    finally:
        del sizes.evaluate_expr


class Dimension(NamedTuple):
    """What a torch.export.Dim says of a size: it is `factor * root + offset`, from `least` to `most`."""

    name: str | None
    root: str | None
    factor: int
    offset: int
    least: int
    most: int | None
    optional: bool  # true for Dim.AUTO, whose axis the module may fix


def dimension_of(dim: Any) -> Dimension | None:
    """None for Dim.STATIC. Raises TypeError for what is no Dim."""
    dims = torch.export.Dim
    if not isinstance(dim, (dims, type(dims.AUTO))):
        raise TypeError(dim)
    limits = int(dim.min or 0), None if dim.max is None or dim.max >= 2**62 else int(dim.max)
    if not isinstance(dim, dims):
        return (
            None if dim.type == dims.STATIC.type else Dimension(None, None, 1, 0, *limits, dim.type == dims.AUTO.type)
        )
    root, size = getattr(dim, "root", dim), getattr(dim, "fn", lambda root: root)
    return Dimension(dim.__name__, root.__name__, size(1) - size(0), size(0), *limits, False)


# ---- Fake tensors and tracing ----

FakeTensor = fake_tensor.FakeTensor  # has a shape, a type, strides and a device, but no values
FakeTensorMode = fake_tensor.FakeTensorMode  # while it is active, operators make FakeTensors

MISSING_KERNEL_ERRORS = (NotImplementedError, fake_tensor.UnsupportedOperatorException)

# By name, because importing the first of them would load SymPy.
_DATA_DEPENDENT_ERRORS = ("GuardOnDataDependentSymNode", "DataDependentOutputException", "DynamicOutputShapeException")
_ERROR_LOGGERS = (fake_tensor.__name__, "torch.fx.experimental.symbolic_shapes")


def is_data_dependent(error: Exception) -> bool:
    """Whether the error says that a result or a branch needs the values of a fake tensor."""
    return type(error).__name__ in _DATA_DEPENDENT_ERRORS


@contextmanager
def without_error_logs() -> Iterator[None]:
    """Silences the loggers with which fake tensors print a traceback for each error that they then raise."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, _ERROR_LOGGERS):
            stack.callback(setattr, logger, "disabled", logger.disabled)
            logger.disabled = True
        yield


def is_in_fake_mode() -> bool:
    """Whether a FakeTensorMode is active on this thread, as it is under torch.export."""
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


def trace_operators(function: Callable[..., Any], *fakes: Tensor, pre_dispatch: bool) -> torch.fx.GraphModule:
    """The graph of the ATen operators that `function(*fakes)` calls. With `pre_dispatch`, composite ones stay whole."""
    # Without a table of decompositions, newer versions turn `detach` into a plain alias.
    return proxy_tensor.make_fx(function, {}, pre_dispatch=pre_dispatch)(*fakes)


def active_tracer() -> Any:
    """The FX tracer with which torch.export is recording this thread's operators."""
    return proxy_tensor.get_proxy_mode().tracer


@contextmanager
def without_leaked_hooks() -> Iterator[None]:
    """When torch.export fails, it leaves behind a hook that would see every later assignment to a buffer."""
    hooks = nn.modules.module._global_buffer_registration_hooks
    before = set(hooks)
    try:
        yield
    finally:
        for key in hooks.keys() - before:
            del hooks[key]


def forget_last_export() -> None:
    """Empties the global table in which torch.export keeps its latest graph alive. Older versions lack it."""
    getattr(proxy_tensor, "_FAKE_TENSOR_ID_TO_PROXY_MAP_FOR_EXPORT", {}).clear()
