"""TorchDynamo's private APIs: how to configure and call it, and how to read its graphs."""

import dis
import inspect
import os
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import CodeType
from typing import Any, Protocol
from unittest import mock

import torch
import torch._dynamo
import torch.utils.checkpoint
from torch import Tensor, nn

from . import FORWARD_HOOKS, FORWARD_PRE_HOOKS, unobserved
from .functions import changes_a_context, tracing_functions
from .tracer import StandIns, adjusted, without_checkpoint_options

SET_GRAD_ENABLED = torch._C._set_grad_enabled  # the target of the nodes that switch the grad mode
ENTER_AUTOCAST, EXIT_AUTOCAST = torch.amp._enter_autocast, torch.amp._exit_autocast
GET_DATA = torch._C._autograd._get_data_attr  # the target that stands for reading `tensor.data`
AFTER_SET_DATA = "_lower_version_count_by_1"  # `x.data = y` is a `set_`, and then a function of this name

_GLOBAL_HOOKS = [f"_global_{way}_{kind}" for way in ("forward", "backward") for kind in ("hooks", "pre_hooks")]
_DYNAMO_SETTINGS = {
    # By default, Dynamo saves time by missing new hooks, tied weights, and changes to a parameter or a default.
    "skip_nnmodule_hook_guards": False,
    "skip_no_tensor_aliasing_guards_on_parameters": False,
    "skip_tensor_guards_with_matching_dict_tags": False,
    "skip_guards_on_constant_func_defaults": False,
    "use_recursive_dict_tags_for_guards": False,
    # At these limits Dynamo would run the function uncompiled. The policy has a limit of its own.
    "recompile_limit": 2**30,
    "accumulated_recompile_limit": 2**30,
    # A value that Python needs ends the graph. So does an assertion, which then raises what it would in PyTorch.
    "capture_scalar_outputs": False,
    "capture_dynamic_output_shape_ops": False,
    "rewrite_assert_with_torch_assert": False,
    "use_numpy_random_stream": True,
    "allow_rnn": True,
    "optimize_ddp": False,
    "disable": False,
    "suppress_errors": False,
    "error_on_recompile": False,
}


class FramePolicy(Protocol):
    """Decides how TorchDynamo compiles each Python function that it meets."""

    folders: tuple[str, ...]  # Dynamo traces into their functions, whatever its own list of files says
    stand_ins: StandIns  # for some of PyTorch's functions, a quicker one that gives the same fake results

    def constant_of(self, node: torch.fx.Node) -> Tensor | None:
        """The value of a node in the unfinished graph, if it is the same in every call."""

    def compile_graph(self, graph: torch.fx.GraphModule, examples: object) -> Callable[..., Any]:
        """The backend."""

    def is_wanted(self, code: CodeType) -> bool | None:
        """Whether to compile the function. With None, Dynamo's own list of files decides."""

    def start(self, code: CodeType) -> bool:
        """Called before a function is compiled. True makes symbols of the sizes and numbers that have changed."""

    def note_failed_guard(self, code: CodeType, guard: str) -> None: ...

    def note_failure(self, code: CodeType, error: Exception) -> None:
        """Dynamo could not compile the function, which will run as plain Python. Its callees are still compiled."""


def _is_resumed_loop(code: CodeType) -> bool:
    is_resumed = code.co_name.startswith(torch._dynamo.resume_execution.TORCH_DYNAMO_RESUME_IN_PREFIX)
    return is_resumed and any(instruction.opname == "FOR_ITER" for instruction in dis.get_instructions(code))


class _FrameCallback:
    """What Python's frame evaluation calls on a miss in Dynamo's cache. Dynamo is only configured for that long."""

    def __init__(self, convert: Any, policy: FramePolicy) -> None:
        self._torchdynamo_orig_backend, self._policy = convert, policy

    def __call__(self, frame: Any, *state: Any) -> Any:
        code, dynamo, policy = frame.f_code, torch._dynamo, self._policy
        is_wanted, uncompiled = policy.is_wanted(code), dynamo.types.ConvertFrameReturn
        if is_wanted is False or changes_a_context(code):
            return uncompiled(apply_to_code=False)
        if is_wanted is None and dynamo.trace_rules.check(code):
            return uncompiled()
        is_dynamic = policy.start(code)
        settings = {name: value for name, value in _DYNAMO_SETTINGS.items() if hasattr(dynamo.config, name)}
        settings |= {"automatic_dynamic_shapes": is_dynamic, "allow_unspec_int_on_nn_module": is_dynamic}
        settings |= {"specialize_float": not is_dynamic, "assume_static_by_default": True}
        # Dynamo never looks again at code that once had no operator. A loop may have some in its next use.
        settings["allow_empty_graphs"] = bool(is_wanted) or _is_resumed_loop(code)
        with (
            dynamo.convert_frame.compile_lock,
            dynamo.config.patch(settings),
            unobserved(),
            adjusted(code, policy.folders, policy.constant_of, policy.stand_ins),
            tracing_functions(),
        ):
            try:
                return self._torchdynamo_orig_backend(frame, *state)
            except Exception as error:
                policy.note_failure(code, error)
                return uncompiled(apply_to_code=False)


def dynamo_decorator(policy: FramePolicy) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator like `torch.compile`, whose behaviour depends on no global setting."""

    def note_failed_guard(failure: Any) -> None:
        policy.note_failed_guard(failure.orig_code, failure.reason)

    with mock.patch.dict(os.environ, TORCHDYNAMO_DISABLE="0"):
        context = torch._dynamo.optimize(policy.compile_graph, guard_fail_fn=note_failed_guard)
    context.callback = _FrameCallback(context.callback, policy)
    return context


def bypass_checkpoints(is_wanted: Callable[[], bool]) -> None:
    """From now on `checkpoint` only calls its function if `is_wanted()`. Otherwise it would turn Dynamo off in there.

    This is for a function with a graph break. Any other is traced, and never reaches `checkpoint` itself.
    """
    original = inspect.unwrap(torch.utils.checkpoint.checkpoint)
    usual = torch._dynamo.disable(original)

    def checkpoint(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if is_wanted() and torch._C._dynamo.eval_frame.get_eval_frame_callback():  # not under `compiler.disable`
            return function(*args, **without_checkpoint_options(kwargs))
        return usual(function, *args, **kwargs)

    setattr(original, "__dynamo_disable", checkpoint)  # where PyTorch caches `usual`


def forget_skip(code: CodeType) -> None:
    """Any `torch.compile` that skips a function marks its code, so that no other one would be asked about it."""
    frames = torch._C._dynamo.eval_frame
    frames.set_code_exec_strategy(
        code, frames._FrameExecStrategy(frames._FrameAction.DEFAULT, frames._FrameAction.DEFAULT)
    )


def global_hook_count() -> int:
    """Dynamo has no guard on the hooks that apply to all modules."""
    return sum(len(getattr(nn.modules.module, table)) for table in _GLOBAL_HOOKS)


def without_global_hooks() -> AbstractContextManager[object]:
    """For a capture, whose graph already has the effect of those hooks."""
    empty: dict[str, Any] = {table: OrderedDict() for table in _GLOBAL_HOOKS}
    return mock.patch.multiple(nn.modules.module, **empty)


def traced_code() -> CodeType:
    """For a backend: the function whose graph it is given."""
    return torch._dynamo.symbolic_convert.InstructionTranslator.current_tx().f_code


def graph_break_of(graph: torch.fx.GraphModule) -> tuple[str, list[tuple[str, int]]] | None:
    """Why Dynamo's graph ends before its function does, and the files and lines of the stack there."""
    end = graph.compile_subgraph_reason
    return (end.reason, [(frame.filename, frame.lineno) for frame in end.user_stack]) if end.graph_break else None


def has_traced_hooks() -> bool:
    """For a backend: whether Dynamo has traced through a layer's forward hook or pre-hook."""
    guards = torch._guards.TracingContext.get().guards_context.dynamo_guards
    return any(f"{table}[" in guard.name for guard in guards for table in (FORWARD_HOOKS, FORWARD_PRE_HOOKS))


def source_of(placeholder: torch.fx.Node) -> str:
    """For a backend: the Python expression that an input comes from, as in "L['self']._parameters['weight']"."""
    source = placeholder.meta["grapharg"].source
    name = source.name if source else ""
    return name() if callable(name) else name


def holds_a_number(placeholder: torch.fx.Node) -> bool:
    """For a backend: whether the input is a Python number that Dynamo passes as a tensor."""
    return placeholder.meta["grapharg"].pass_arg_as_tensor


def is_higher_order(target: object) -> bool:
    return isinstance(target, torch._ops.HigherOrderOperator)


def is_part_of_func_transform(target: object) -> bool:
    """Whether it is one of the functions into which Dynamo expands `vmap`, `grad` and their like."""
    return str(getattr(target, "__module__", "")).startswith(("torch._functorch", "torch._C._functorch"))


def expected_size(size: Any) -> int:
    """The value that a size had when its graph was traced."""
    return size if isinstance(size, int) else size.node.hint or 0


def take_over_compile(backend: object, compile_whole: Callable[[Any, dict[str, Any], bool], Any]) -> None:
    """Makes `torch.compile` with this backend return `compile_whole(target, options, has a mode or fullgraph)`."""
    optimize = torch._dynamo.optimize

    def redirecting(*args: Any, **kwargs: Any) -> Any:
        chosen: Any = kwargs.get("backend")
        if getattr(chosen, "compiler_fn", None) is not backend or kwargs.get("disable"):
            return optimize(*args, **kwargs)
        asks_for_more = bool(kwargs.get("nopython") or chosen.kwargs.get("mode"))
        return lambda target: compile_whole(target, chosen.kwargs.get("options", {}), asks_for_more)

    torch._dynamo.optimize = redirecting
