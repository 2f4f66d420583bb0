"""Runs an ONNX model inside a budget, with the calls of ONNX Runtime's InferenceSession."""

import contextlib
import ctypes
import functools
import numbers
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

from numpy.typing import ArrayLike, DTypeLike

from ._allowances import cache_range, share_cache
from ._bindings import Input, Returned, Run, ShapeInput, Written, check_apart, check_names
from ._callbacks import Callbacks
from ._model import Handle, Model, ModelFile, budgets_of
from ._native import ValueKind, call, lib, lt_session_options
from ._options import session_options, spilling_options
from ._overlap import file_places
from ._ports import NodeArg, described, ports_of
from ._processing import ByName, LayoutName, Processing
from ._regions import Index, Trace, narrowed, traced
from ._repeat import Repeat
from .errors import BudgetError, Error, UsageError
from .metadata import ModelMetadata, read_metadata
from .plan import Plan
from .sizes import Budget, format_bytes
from .stream import Request, Stream

_Result = TypeVar("_Result")
_Output: TypeAlias = Returned | Written

_PROVIDER = "CPUExecutionProvider"


def _by_name(argument: str, given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise UsageError(f"{argument} must be a dict of names, not {type(given)}")
    return given or {}


def _is_shape(value: object) -> bool:
    return isinstance(value, tuple | list) and all(isinstance(size, numbers.Integral) for size in value)


def _plan(planner: Any, session: ctypes.c_void_p, *arguments: object) -> Plan:
    report = ctypes.c_void_p()
    try:
        call(planner, session, *arguments, report, session=session)
        return Plan(report)
    finally:
        lib.lt_report_free(report)


class Session:
    """A model, ready to run in `budget` bytes.

    The budget covers what lowtide allocates; the arrays that go in and come out are the caller's. Threads may share a
    session, and take turns. A forked child, or a process that unpickles it, gets a session and a budget of its own.

    Args:
        path_or_bytes: An ONNX file, its bytes, or an `onnx.ModelProto`.
        sess_options: ONNX Runtime's, of which `intra_op_num_threads` counts.
        providers: Accepted with `provider_options` for ONNX Runtime's sake. `device` says where the model runs.
        budget: Bytes, a size such as "64M", or "min". By default, what the system or the card has free.
        spill_dir: Tensors may go to an unnamed file there.
        threads: By default, the cores that the process may use.
        precision: How activations and weights are kept. By default, as the model says.
        winograd: False makes every convolution take direct sums.
        seed: For the model's random numbers.
        eval: Layers that were saved in training mode run as in evaluation mode.
        device: "cpu", "cuda" or "cuda:N". With a GPU, `budget` is for the card's memory.
        host_budget: With a GPU, the most that the session holds on the host. By default, what the system has free.
        gpu_profile: "h100", "rtx4060" or a file, to plan for such a card without one.
        channel_axis: The model's axis for channels, where its graph does not show that.
        layout: Of the arrays that go in and come out. By default, the model's.
        resize, crop: As torchvision's `Resize` (bilinear, antialiased) and `CenterCrop`: a size, or (height, width).
        scale, mean, std: The model gets `(x * scale - mean) / std`. Each is a number, or one for each channel.
        pad_to: Pads spatial axes with zeros to a multiple of this, and crops the outputs.
        argmax: Returns labels in place of scores: for every output that has them, or for those named.
        window: Runs the model on sliding windows of these spatial sizes, and averages them with Gaussian weights.
        overlap: The share of a window that the next one covers too. By default, 0.5.

    Each keyword from `channel_axis` to `pad_to` takes one value for every tensor that it suits, or a dict by name.
    """

    _handle: Handle | None
    _repeat: Repeat | None

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: object = None,
        providers: Sequence[object] | None = None,
        provider_options: object = None,
        *,
        budget: Budget = None,
        spill_dir: str | os.PathLike[str] | None = None,
        threads: int | None = None,
        precision: Literal["fp32", "tf32", "bf16", "fp16"] | None = None,
        winograd: bool = True,
        seed: int = 0,
        eval: bool = False,
        device: str = "cpu",
        host_budget: Budget = None,
        gpu_profile: str | os.PathLike[str] | None = None,
        channel_axis: ByName[int] = None,
        layout: ByName[LayoutName] = None,
        resize: ByName[int | Sequence[int]] = None,
        crop: ByName[int | Sequence[int]] = None,
        scale: ByName[ArrayLike] = None,
        mean: ByName[ArrayLike] = None,
        std: ByName[ArrayLike] = None,
        pad_to: ByName[int] = None,
        argmax: bool | str | Sequence[str] = False,
        window: int | Sequence[int] | None = None,
        overlap: float | None = None,
    ) -> None:
        if sess_options is not None and not hasattr(sess_options, "intra_op_num_threads"):
            raise UsageError(f"the second argument is for ONNX Runtime's options; write budget={sess_options!r}")
        if (
            device == "cpu"
            and providers
            and not any(_PROVIDER in (p if isinstance(p, tuple) else (p,)) for p in providers)
        ):
            warnings.warn(f"lowtide runs on the CPU, and not on {providers}", RuntimeWarning, stacklevel=2)
        folder = None if spill_dir is None else str(Path(spill_dir).absolute())
        if threads is None:
            threads = getattr(sess_options, "intra_op_num_threads", None)
        self._options: dict[str, Any] = {
            "budget": budget,
            "spill_dir": folder,
            "threads": threads,
            "precision": precision,
            "winograd": winograd,
            "seed": seed,
            "eval": eval,
            "device": device,
            "host_budget": host_budget,
            "gpu_profile": gpu_profile,
        }
        self._processing = Processing(
            argmax,
            channel_axis=channel_axis,
            layout=layout,
            resize=resize,
            crop=crop,
            scale=scale,
            mean=mean,
            std=std,
            pad_to=pad_to,
            window=window,
            overlap=overlap,
        )
        self._model: ModelFile | None = ModelFile(path_or_bytes, folder)
        self._runs = 0
        self._may_repeat = True
        self._start_in_this_process()
        handle = self._open(reserved_bytes=0)
        self._inputs = ports_of(lib.lt_session_input, handle)
        self._outputs = ports_of(lib.lt_session_output, handle)
        self._model_places = [place for path in handle.model_paths() for place in file_places(path)]
        _sessions.add(self)

    def get_inputs(self) -> list[NodeArg]:
        return list(map(described, self._inputs.values()))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(described, self._outputs.values()))

    def get_modelmeta(self) -> ModelMetadata:
        with self._exclusive():
            return read_metadata((self._handle or self._open(reserved_bytes=0)).pointer)

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        out: Mapping[str, Any] | None = None,
        region: ByName[Index] = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them for None.

        An input is an array, a .npy or .npz file's path, or anything with a `shape` that slices. `out` maps outputs'
        names to targets of the same kinds, and such a target takes its output's place in the result. Setting
        `run_options.terminate` stops the run.

        `region`, such as `np.s_[:, :, 100:200]`, or a dict of those by name, gives only that box of the outputs. The
        run then computes and reads only what the box depends on.
        """
        plain = run_options is None and out is None and region is None
        if plain and self._repeat and (results := self._repeat_run(output_names, input_feed)) is not None:
            return results
        names = self._output_names(output_names)
        feed = _by_name("input_feed", input_feed)
        check_names("input", feed, self._inputs)
        optional = [name for name, port in self._inputs.items() if port.form and port.form.kind == ValueKind.OPTIONAL]
        if missing := [name for name in self._inputs if name not in feed and name not in optional]:
            raise UsageError(f"no data is given for input {', '.join(map(repr, missing))}")
        inputs = [Input(port, feed.get(name), self._options["spill_dir"]) for name, port in self._inputs.items()]
        outputs = self._output_bindings(names, out)

        def check() -> None:
            if getattr(run_options, "terminate", False):
                raise Error("the run was cancelled: run_options.terminate is set")

        def execute(run: Run) -> list[Any]:
            with run.callbacks:
                options = run.callbacks.run_options(None if run_options is None else check)
                call(lib.lt_session_run, run.session, options, session=run.session)
            self._runs += 1
            finished = {name: output.finish(run) for name, output in outputs.items()}
            if plain and self._may_repeat:
                self._repeat = Repeat.of(run.session, feed, inputs, output_names, [outputs[name] for name in names])
            return [finished[name] for name in names]

        return self._bound(inputs, outputs, region, execute)

    def plan(
        self,
        input_feed: Mapping[str, Any] | None = None,
        *,
        out: Mapping[str, Any] | None = None,
        region: ByName[Index] = None,
    ) -> Plan:
        """What `run` would hold and how long it would take, without running.

        A tuple of sizes stands for an array of that shape. An input whose shape is fixed may be left out.
        """
        inputs = self._planned_inputs(input_feed)
        outputs = self._output_bindings(list(self._outputs), out)
        return self._bound(inputs, outputs, region, lambda run: _plan(lib.lt_session_plan, run.session))

    def trace(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any] | None = None,
        *,
        region: ByName[Index] = None,
    ) -> Trace:
        """The shapes that `run` would return, and the box of each input that it would read. It plans nothing.

        As for `plan`, a tuple of sizes stands for an array of that shape.
        """
        inputs, outputs = (
            self._planned_inputs(input_feed),
            self._output_bindings(self._output_names(output_names), None),
        )
        return self._bound(inputs, outputs, region, lambda run: traced(run.session, inputs, outputs))

    def stream(
        self,
        shapes: Mapping[str, Sequence[int]],
        axis: ByName[int],
        *,
        dtype: ByName[DTypeLike] = None,
        fixed: Mapping[str, Any] | None = None,
        output_names: Sequence[str] | None = None,
        recordings: int = 1,
    ) -> Stream:
        """Opens a live stream, which takes a recording a few frames at a time and gives what one run over it would.

        While it is open, other runs and streams of the session get what it leaves of the budget.

        Args:
            shapes: For each input that is pushed, the shape of its largest push.
            axis: The axis of those shapes along which the frames come; or a dict by name.
            dtype: Of the frames, if that is not the model's; or a dict by name.
            fixed: An array for each input that stays the same, such as an initial state.
            output_names: The outputs to return. The others are not computed. By default, all.
            recordings: How many go on side by side, each with its own state. They share the plan and the weights.
        """
        request = self._request(shapes, axis, dtype, fixed, output_names, recordings)
        with self._exclusive(), self._beside_streams():
            stream = Stream(self._open(reserved_bytes=0), request, self._take_back)
            self._handle = None
            self._streams.add(stream)
            self._runs += 1
        return stream

    def plan_stream(
        self,
        shapes: Mapping[str, Sequence[int]],
        axis: ByName[int],
        *,
        dtype: ByName[DTypeLike] = None,
        fixed: Mapping[str, Any] | None = None,
        output_names: Sequence[str] | None = None,
        recordings: int = 1,
    ) -> Plan:
        """What `stream` would hold, its `delay_frames`, and how long a chunk would take."""
        request = self._request(shapes, axis, dtype, fixed, output_names, recordings)
        with self._exclusive(), self._beside_streams():
            session = self._open(reserved_bytes=0).pointer
            return _plan(lib.lt_stream_plan, session, request.bind(session))

    def close(self) -> None:
        """Frees the session's memory, threads, files and streams. Waits for a run in another thread to end."""
        for stream in list(self._streams):
            stream.close()
        with self._exclusive():
            if self._handle:
                self._handle.close()
            self._handle = self._model = None

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[..., "Session"], tuple[str | bytes]]:
        return functools.partial(Session, **self._options, **self._processing.keywords), (self._file().portable(),)

    def __repr__(self) -> str:
        model = "closed" if self._model is None else repr(self._model.path) if self._model.path else "from bytes"
        return f"<lowtide.Session {model}, budget={self._options['budget']!r}>"

    def _start_in_this_process(self) -> None:
        """Also runs in a forked child, which has no workers, shares the spill file, and may find the lock taken."""
        self._handle = None
        self._lock = threading.RLock()
        self._busy = False
        self._repeat = None
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        with self._lock:
            if self._busy:
                raise UsageError("a session cannot be used from inside its own run")
            try:
                self._busy, self._repeat = True, None  # whatever follows may bind other tensors, or close the handle
                yield
            finally:
                self._busy = False

    def _repeat_run(self, output_names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[Any] | None:
        with self._lock:
            repeat, self._repeat = self._repeat, None
            if repeat is None or self._busy:
                return None
            self._busy = True
            try:
                results = repeat.run(output_names, feed)
            finally:
                self._busy = False
            self._may_repeat = not repeat.ran_in_vain
            if results is not None:
                self._repeat = repeat
                self._runs += 1
            return results

    def _file(self) -> ModelFile:
        if self._model is None:
            raise UsageError("the session is closed")
        return self._model

    def _open(self, reserved_bytes: int) -> Handle:
        """Each open stream has a library session of its own, so this one gets the budget that those leave."""
        options = session_options(**self._options)
        if options.budget_bytes > 0:
            options.budget_bytes = max(options.budget_bytes - sum(each.planned_bytes for each in self._streams), 1)
        if options.host_budget_bytes > 0:
            options.host_budget_bytes = max(
                options.host_budget_bytes - sum(each.host_bytes for each in self._streams), 1
            )
        if self._handle and (self._handle.reserved_bytes, self._handle.budgets) != (
            reserved_bytes,
            budgets_of(options),
        ):
            stale, self._handle = self._handle, None
            stale.close()
        if not self._handle:
            self._handle = self._new_handle(options, reserved_bytes)
        return self._handle

    def _take_back(self, stream: Stream, handle: Handle) -> None:
        """Keeps a closed stream's library session, whose plan the next stream is likely to need."""
        with self._lock:
            self._streams.discard(stream)
            if self._handle or self._busy or self._model is None:
                handle.close()
            else:
                self._handle = handle

    @contextlib.contextmanager
    def _beside_streams(self) -> Iterator[None]:
        try:
            yield
        except BudgetError as error:
            if held := sum(each.planned_bytes for each in self._streams):
                error.args = (f"{error}. The session's open streams hold the other {format_bytes(held)} of its budget",)
            raise

    def _request(
        self, shapes: Any, axis: Any, dtype: Any, fixed: Any, output_names: Sequence[str] | None, recordings: int
    ) -> Request:
        shapes, fixed, names = _by_name("shapes", shapes), _by_name("fixed", fixed), self._output_names(output_names)
        return Request(self._inputs, self._outputs, shapes, axis, dtype, fixed, names, recordings)

    def _planned_inputs(self, input_feed: Mapping[str, Any] | None) -> list[Input]:
        feed = _by_name("input_feed", input_feed)
        check_names("input", feed, self._inputs)
        inputs: list[Input] = []
        for name, port in self._inputs.items():
            if name not in feed and (port.shape is None or -1 in port.shape):
                raise UsageError(f"input {name!r} has dynamic axes, and no shape is given for it")
            given = feed.get(name, port.shape)
            inputs.append(ShapeInput(port, given) if _is_shape(given) else Input(port, given))
        return inputs

    def _output_names(self, names: Sequence[str] | None) -> list[str]:
        if isinstance(names, str):
            raise UsageError(f"output_names is a list or None; write [{names!r}]")
        return list(names or self._outputs)

    def _new_handle(self, options: lt_session_options, reserved_bytes: int) -> Handle:
        options.reserved_bytes = reserved_bytes
        options.seed += self._runs << 32  # a reopened session must not repeat the earlier runs' random numbers
        handle = self._file().open(options)
        self._processing.apply(
            handle.pointer, ports_of(lib.lt_session_input, handle), ports_of(lib.lt_session_output, handle)
        )
        return handle

    def _output_bindings(self, names: Sequence[str], out: Mapping[str, Any] | None) -> dict[str, _Output]:
        targets = _by_name("out", out)
        check_names("output", [*names, *targets], self._outputs)
        return {
            name: Written(port, targets[name]) if name in targets else Returned(port)
            for name, port in self._outputs.items()
            if name in targets or name in names
        }

    def _bound(
        self,
        inputs: Sequence[Input],
        outputs: Mapping[str, _Output],
        region: ByName[Index],
        act: Callable[[Run], _Result],
    ) -> _Result:
        """Binds all tensors and calls `act`. If the model needs more of the budget, retries with smaller caches."""
        bindings: list[Input | _Output] = [*inputs, *outputs.values()]
        check_apart(bindings, self._model_places)
        host_budget = self._options["budget" if self._options["device"] == "cpu" else "host_budget"]
        least, cache_bytes = cache_range(bindings, host_budget)

        def attempt(handle: Handle, act: Callable[[Run], _Result]) -> _Result:
            run = Run(handle.pointer, Callbacks())
            share_cache(bindings, handle.reserved_bytes)
            try:
                for name in self._outputs.keys() - outputs.keys():
                    call(lib.lt_unbind_output, run.session, self._outputs[name].index)
                for binding in bindings:
                    binding.bind(run)
                with narrowed(run, inputs, outputs, region):
                    return act(run)
            finally:
                run.end()

        with self._exclusive(), self._beside_streams():
            while True:
                handle = self._open(cache_bytes)
                try:
                    return attempt(handle, act)
                except BudgetError as error:
                    summary = lib.lt_session_summary(handle.pointer).contents
                    shortfall = error.min_bytes - summary.budget_bytes
                    if summary.gpu:  # the caches lie on the host
                        shortfall = summary.host_bytes - summary.host_budget_bytes
                    if cache_bytes == least or shortfall <= 0:
                        spilling = self._floor_with_spill(error, attempt, least)
                        chunks = f"; {format_bytes(least)} of that is for the stores' chunks" if least else ""
                        error.advise(spilling, "Session.plan", chunks)
                        raise
                    cache_bytes = max(cache_bytes - shortfall, least)

    def _floor_with_spill(self, error: BudgetError, attempt: Callable[..., Any], reserved_bytes: int) -> int | None:
        """Plans the refused call again in a session that has a spill directory."""
        if self._options["spill_dir"] is not None:
            return error.min_bytes
        with contextlib.suppress(Error, OSError):  # there may be no folder to write to, or no worst case to plan for
            handle = self._new_handle(spilling_options(session_options(**self._options)), reserved_bytes)
            with contextlib.closing(handle):
                attempt(handle, lambda run: call(lib.lt_session_plan, run.session, None, session=run.session))
                return lib.lt_session_summary(handle.pointer).contents.budget_bytes
        return None


_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()


def _after_fork() -> None:
    for session in _sessions:
        session._start_in_this_process()


if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_after_fork)
