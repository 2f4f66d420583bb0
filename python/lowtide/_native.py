"""The ctypes declarations of include/lowtide.h, under the same names. Every call releases the GIL.

`lib` has the functions. Those that return a status go through `call`, which supplies the last argument and raises.
"""

import ctypes
import enum
import os
from collections.abc import Sequence
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

from ._system import LIBRARY_SUFFIX
from .errors import BudgetError, DataError, Error, ResourceError, UsageError, printable

MAX_RANK = 8
QUANTITY_SIZE = 32
PASS_ELSEWHERE = -1
EVERY_TENSOR = -1
NOT_STREAMED = -1
EXACTLY_ZERO = -1.0
DEFAULT_CUDA_STREAM = 1

# An lt_dtype is an index into these names.
DTYPES = (
    *("float32", "float64", "float16", "bfloat16"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool"),
)

Status = enum.IntEnum("Status", "OK SYSTEM USAGE DATA BUDGET CANCELLED", start=0)
ValueKind = enum.IntEnum("ValueKind", "STRINGS MAPS SEQUENCE OPTIONAL", start=0)
Keeping = enum.IntEnum("Keeping", "NOTHING IN_PLACE PART WHOLE SPILLED", start=0)
Precision = enum.IntEnum("Precision", "OF_MODEL FP32 BF16 FP16 TF32", start=0)
TensorLayout = enum.IntEnum("TensorLayout", "OF_MODEL CHANNELS_FIRST CHANNELS_LAST", start=0)
Format = enum.IntEnum("Format", "TEXT FULL_TEXT HTML JSON", start=0)
TensorRole = enum.IntEnum("TensorRole", "AS_IN_MODEL PARAMETER BUFFER CONSTANT", start=0)
Loss = enum.IntEnum("Loss", "NONE MSE L1 BCE CROSS_ENTROPY OUTPUT", start=0)
Optimizer = enum.IntEnum("Optimizer", "NONE SGD ADAM ADAMW", start=0)


def _fields(**types: Any) -> list[tuple[str, Any]]:
    return list(types.items())


def address_of(data: bytes) -> c_void_p:
    """A struct that is given this pointer keeps `data` alive."""
    return ctypes.cast(c_char_p(data), c_void_p)


class Options(Structure):
    """A struct whose first member is its own size, by which the library tells its version."""

    def __init__(self, **members: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **members)


class lt_error(Structure):
    _fields_ = _fields(status=c_int, message=ctypes.c_char * 1024)


class lt_shape(Structure):
    _fields_ = _fields(rank=c_int32, dims=c_int64 * MAX_RANK)

    @classmethod
    def of(cls, dims: Sequence[int]) -> "lt_shape":
        if len(dims) > MAX_RANK:
            raise UsageError(f"a tensor has up to {MAX_RANK} axes, not {len(dims)}")
        return cls(len(dims), tuple(dims))

    def as_tuple(self) -> tuple[int, ...]:
        return tuple(self.dims[: max(self.rank, 0)])


class lt_region(Structure):
    _fields_ = _fields(rank=c_int32, lo=c_int64 * MAX_RANK, hi=c_int64 * MAX_RANK)


class lt_value_form(Structure):
    _fields_ = _fields(kind=c_int, count=c_int32, strings=POINTER(c_char_p), numbers=POINTER(c_int64))


class lt_tensor_info(Structure):
    _fields_ = _fields(
        name=c_char_p,
        dtype=c_int,
        shape=lt_shape,
        path=c_char_p,
        axis_names=POINTER(c_char_p),
        form=POINTER(lt_value_form),
    )


class lt_metadata(Structure):
    _fields_ = _fields(
        producer_name=c_char_p,
        graph_name=c_char_p,
        domain=c_char_p,
        description=c_char_p,
        graph_description=c_char_p,
        version=c_int64,
        count=c_int64,
        keys=POINTER(c_char_p),
        values=POINTER(c_char_p),
    )


lt_region_callback = CFUNCTYPE(c_int, c_void_p, POINTER(lt_region), c_void_p)
lt_bytes_callback = CFUNCTYPE(c_int, c_void_p, c_int64, c_void_p, c_int64)
lt_allocate_callback = CFUNCTYPE(c_void_p, c_void_p, POINTER(lt_tensor_info), c_size_t)
lt_write_callback = CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)
lt_warn_callback = CFUNCTYPE(None, c_void_p, c_char_p)
lt_progress_callback = CFUNCTYPE(c_bool, c_void_p, c_double)
lt_gradient_callback = CFUNCTYPE(c_bool, c_void_p, c_int)
lt_device_allocate_callback = CFUNCTYPE(c_void_p, c_void_p, c_size_t)
lt_device_free_callback = CFUNCTYPE(None, c_void_p, c_void_p)


class lt_encoding(Structure):
    _fields_ = _fields(
        output=POINTER(lt_tensor_info),
        file=c_void_p,
        workspace=c_void_p,
        workspace_bytes=c_int64,
        elements=c_void_p,
        labels=c_bool,
    )


lt_measure_callback = CFUNCTYPE(c_int64, c_void_p, POINTER(lt_tensor_info))
lt_encode_callback = CFUNCTYPE(c_int, c_void_p, POINTER(lt_encoding), c_void_p, c_size_t)
lt_transcode_callback = CFUNCTYPE(c_int, c_void_p, POINTER(lt_encoding))


class lt_encoder(Options):
    _fields_ = _fields(
        size=c_size_t,
        extension=c_char_p,
        measure=lt_measure_callback,
        encode=lt_encode_callback,
        user=c_void_p,
        byte_scale=c_double,
        transcode=lt_transcode_callback,
    )


class lt_session_options(Options):
    _fields_ = _fields(
        size=c_size_t,
        budget_bytes=c_int64,
        reserved_bytes=c_int64,
        spill_directory=c_char_p,
        warn=lt_warn_callback,
        user=c_void_p,
        threads=c_int32,
        no_winograd=c_bool,
        single_run=c_bool,
        profiled=c_bool,
        eval=c_bool,
        precision=c_int,
        unused_word=c_int32,
        seed=c_uint64,
        device=c_char_p,
        host_budget_bytes=c_int64,
        gpu_profile=c_char_p,
        device_memory=c_bool,
        device_callbacks=c_bool,
        unused=c_bool * 6,
        cuda_stream=c_void_p,
        device_allocate=lt_device_allocate_callback,
        device_free=lt_device_free_callback,
    )


class lt_channel_values(Structure):
    _fields_ = _fields(values=POINTER(c_double), count=c_int64)


class lt_image_size(Structure):
    _fields_ = _fields(height=c_int32, width=c_int32)


class lt_input_processing(Options):
    _fields_ = _fields(
        size=c_size_t,
        scale=lt_channel_values,
        mean=lt_channel_values,
        std=lt_channel_values,
        layout=c_int,
        pad_to=c_int32,
        resize=lt_image_size,
        crop=lt_image_size,
        anew=c_bool,
        unused=c_bool * 7,
    )


class lt_output_processing(Options):
    _fields_ = _fields(size=c_size_t, layout=c_int, argmax=c_bool, narrow_labels=c_bool, unused=c_bool * 2)


class lt_windows(Options):
    _fields_ = _fields(size=c_size_t, shape=lt_shape, overlap=c_double)


class lt_tensor_axes(Structure):
    _fields_ = _fields(rank=c_int32, channels=c_int32, spatial=c_uint32)


class lt_run_options(Options):
    _fields_ = _fields(
        size=c_size_t,
        progress=lt_progress_callback,
        user=c_void_p,
        profile=POINTER(c_void_p),
        progress_seconds=c_double,
        gradient_ready=lt_gradient_callback,
    )


class lt_summary(Structure):
    _fields_ = _fields(
        budget_bytes=c_int64,
        planned_bytes=c_int64,
        min_bytes=c_int64,
        spill_bytes=c_int64,
        estimated_seconds=c_double,
        instruction_set=c_char_p,
        threads=c_int32,
        data_dependent=c_bool,
        device=c_char_p,
        gpu=c_char_p,
        host_budget_bytes=c_int64,
        host_bytes=c_int64,
        moved_bytes=c_int64,
        link_bytes=c_int64,
        launches=c_int64,
        shared_host_bytes=c_int64,
        window_runs=c_int64,
        chunk_frames=c_int64,
        delay_frames=c_int64,
        state_bytes=c_int64,
    )


class lt_stream_input(Structure):
    _fields_ = _fields(axis=c_int32, dtype=c_int, shape=lt_shape)


class lt_stream_options(Options):
    _fields_ = _fields(
        size=c_size_t,
        inputs=POINTER(lt_stream_input),
        dropped=POINTER(c_bool),
        recordings=c_int64,
        byte_scale=c_double,
    )


class lt_stream_frames(Structure):
    _fields_ = _fields(data=c_void_p, dtype=c_int, axis=c_int32, shape=lt_shape, bytes=c_size_t)


class lt_layer_info(Structure):
    _fields_ = _fields(
        name=c_char_p,
        type=c_char_p,
        output_bytes=c_int64,
        weight_bytes=c_int64,
        kept_output_bytes=c_int64,
        kept_weight_bytes=c_int64,
        keeping=c_int,
        estimated_seconds=c_double,
        measured_seconds=c_double,
    )


class lt_stage_info(Structure):
    _fields_ = _fields(
        phase=c_int32,
        first_task=c_int32,
        task_count=c_int32,
        teams=c_int32,
        tiles=c_int64,
        live_bytes=c_int64,
        estimated_seconds=c_double,
        measured_seconds=c_double,
    )


class lt_task_info(Structure):
    _fields_ = _fields(
        layer=c_int32,
        primitive=c_char_p,
        algorithm=c_char_p,
        dtype=c_int,
        shape=lt_shape,
        axis=c_int32,
        granule=c_int64,
        kept_bytes=c_int64,
        keeping=c_int,
        constant=c_bool,
        multiply_adds=c_double,
        estimated_seconds=c_double,
        measured_seconds=c_double,
    )


class lt_memory_split(Structure):
    _fields_ = _fields(
        weight_bytes=c_int64,
        optimizer_bytes=c_int64,
        gradient_bytes=c_int64,
        activation_bytes=c_int64,
        scratch_bytes=c_int64,
        other_bytes=c_int64,
    )


class lt_trainer_options(Options):
    _fields_ = _fields(
        size=c_size_t,
        loss=c_int,
        optimizer=c_int,
        rate=c_double,
        momentum=c_double,
        beta1=c_double,
        beta2=c_double,
        epsilon=c_double,
        weight_decay=c_double,
        clip_norm=c_double,
        batch=c_int64,
        seed=c_uint64,
        shuffle=c_bool,
        drop_last=c_bool,
        unused=c_bool * 6,
    )


class lt_weight_info(Structure):
    _fields_ = _fields(
        name=c_char_p, shape=lt_shape, statistic=c_bool, frozen=c_bool, has_gradient=c_bool, in_doubt=c_bool
    )


class lt_trainer_state(Structure):
    _fields_ = _fields(
        steps=c_int64,
        epoch=c_int64,
        position=c_int64,
        samples=c_int64,
        steps_per_epoch=c_int64,
        loss=c_double,
        gradient_norm=c_double,
        damaged=c_bool,
        loss_scale=c_double,
    )


class lt_ticket(Structure):
    _fields_ = _fields(number=c_int64, seed=c_uint64)


class lt_model_tensor(Structure):
    _fields_ = _fields(name=c_char_p, role=c_int, data=c_void_p, bytes=c_size_t)


class lt_array(Structure):
    _fields_ = _fields(data=c_void_p, dtype=c_int, shape=lt_shape, strides=c_int64 * MAX_RANK)


lt_foreign_callback = CFUNCTYPE(c_int, c_void_p, c_int64, POINTER(lt_array), c_int, POINTER(lt_array))


class lt_model_source(Options):
    _fields_ = _fields(
        size=c_size_t,
        path=c_char_p,
        data=c_void_p,
        bytes=c_size_t,
        name=c_char_p,
        tensors=POINTER(lt_model_tensor),
        tensor_count=c_size_t,
        foreign=lt_foreign_callback,
        user=c_void_p,
    )

    @classmethod
    def of(cls, data: bytes, **members: object) -> "lt_model_source":
        """The source of a model in memory. It refers to `data`, and does not copy it."""
        return cls(data=address_of(data), bytes=len(data), **members)


class lt_run_record(Options):
    _fields_ = _fields(
        size=c_size_t,
        summary=POINTER(lt_summary),
        peak_bytes=c_int64,
        measurement=c_void_p,
        user=c_void_p,
        profile=c_void_p,
        multiply_add_limit=c_double,
        outputs=c_void_p,
        training=POINTER(lt_trainer_state),
        resumed_steps=c_int64,
        save_path=c_char_p,
        checkpoint_path=c_char_p,
    )


class lt_script_options(Options):
    _fields_ = _fields(
        size=c_size_t,
        weights=POINTER(c_char_p),
        gradients=POINTER(c_char_p),
        unused_outputs=POINTER(c_char_p),
        write=lt_write_callback,
        user=c_void_p,
        min_bytes=POINTER(c_int64),
    )


def _fallible(*arguments: object) -> tuple[Any, ...]:
    return (c_int, *arguments, POINTER(lt_error))


_handle = c_void_p
_shape = POINTER(lt_shape)
_run_options = POINTER(lt_run_options)
_floats = _fallible(_handle, c_int, c_void_p, c_size_t)
_path = _fallible(_handle, c_char_p)

# For each function, the type of its result and then those of its arguments.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "lt_version": (c_char_p,),
    "lt_available_bytes": (c_int64,),
    "lt_dtype_name": (c_char_p, c_int),
    "lt_dtype_size": (c_size_t, c_int),
    "lt_session_open_from": _fallible(POINTER(lt_model_source), POINTER(lt_session_options), POINTER(_handle)),
    "lt_session_open": _fallible(c_char_p, POINTER(lt_session_options), POINTER(_handle)),
    "lt_session_close": (None, _handle),
    "lt_session_input_count": (c_int, _handle),
    "lt_session_output_count": (c_int, _handle),
    "lt_session_input": (POINTER(lt_tensor_info), _handle, c_int),
    "lt_session_output": (POINTER(lt_tensor_info), _handle, c_int),
    "lt_session_metadata": _fallible(_handle, POINTER(_handle)),
    "lt_metadata_free": (None, POINTER(lt_metadata)),
    "lt_process_input": _fallible(_handle, c_int, POINTER(lt_input_processing)),
    "lt_process_output": _fallible(_handle, c_int, POINTER(lt_output_processing)),
    "lt_set_channel_axis": _fallible(_handle, c_char_p, c_int),
    "lt_session_axes": _fallible(_handle, c_bool, c_int, POINTER(lt_tensor_axes)),
    "lt_bind_input_memory": _fallible(_handle, c_int, c_int, _shape, c_void_p),
    "lt_bind_input_file": _fallible(_handle, c_int, c_char_p),
    "lt_bind_input_reader": _fallible(_handle, c_int, c_char_p, c_int64, lt_bytes_callback, c_void_p),
    "lt_bind_input_callback": _fallible(_handle, c_int, c_int, _shape, lt_region_callback, c_void_p),
    "lt_bind_input_shape": _fallible(_handle, c_int, _shape),
    "lt_bind_output_memory": _fallible(_handle, c_int, c_void_p, c_size_t),
    "lt_bind_output_allocator": _fallible(_handle, c_int, lt_allocate_callback, c_void_p),
    "lt_bind_output_file": _fallible(_handle, c_int, c_char_p),
    "lt_bind_output_directory": _path,
    "lt_bind_output_callback": _fallible(_handle, c_int, lt_region_callback, c_void_p),
    "lt_unbind_output": _fallible(_handle, c_int),
    "lt_set_output_region": _fallible(_handle, c_int, POINTER(lt_region)),
    "lt_set_windows": _fallible(_handle, POINTER(lt_windows)),
    "lt_session_trace": _fallible(_handle, POINTER(lt_region), POINTER(c_char_p)),
    "lt_session_model_file": (_handle, _handle, c_int),
    "lt_session_open_file": _fallible(_handle, c_char_p, POINTER(_handle)),
    "lt_session_spill_file": _fallible(_handle, c_int64, POINTER(_handle)),
    "lt_session_close_files": _fallible(_handle),
    "lt_file_path": (c_char_p, _handle),
    "lt_file_size": (c_int64, _handle),
    "lt_file_read": _fallible(_handle, c_int64, c_void_p, c_int64),
    "lt_file_write": _fallible(_handle, c_int64, c_void_p, c_int64),
    "lt_session_reserve": _fallible(_handle, c_int64),
    "lt_set_input_source": _fallible(_handle, c_int, _handle, c_bool),
    "lt_set_output_encoder": _fallible(_handle, c_int, POINTER(lt_encoder)),
    "lt_session_plan": _fallible(_handle, POINTER(_handle)),
    "lt_session_run": _fallible(_handle, _run_options),
    "lt_session_result": (POINTER(lt_tensor_info), _handle, c_int),
    "lt_session_summary": (POINTER(lt_summary), _handle),
    "lt_session_rest": (c_int64, _handle),
    "lt_session_set_cuda_stream": _fallible(_handle, c_void_p),
    "lt_session_multiply_add_limit": (c_double, _handle),
    "lt_stream_plan": _fallible(_handle, POINTER(lt_stream_options), POINTER(_handle)),
    "lt_stream_open": _fallible(_handle, POINTER(lt_stream_options), POINTER(_handle)),
    "lt_stream_close": (None, _handle),
    "lt_stream_push": _fallible(_handle, c_int64, POINTER(c_void_p), POINTER(c_int64)),
    "lt_stream_flush": _fallible(_handle, c_int64, POINTER(c_bool)),
    "lt_stream_reset": _fallible(_handle, c_int64),
    "lt_stream_result": (POINTER(lt_stream_frames), _handle, c_int),
    "lt_report_layer": (POINTER(lt_layer_info), _handle, c_int),
    "lt_report_stage": (POINTER(lt_stage_info), _handle, c_int),
    "lt_report_task": (POINTER(lt_task_info), _handle, c_int),
    "lt_report_layerwise_bytes": (c_int64, _handle),
    "lt_report_memory": (POINTER(lt_memory_split), _handle),
    "lt_report_free": (None, _handle),
    "lt_report_add_precision": _fallible(_handle, c_int, POINTER(lt_summary)),
    "lt_report_write": _fallible(_handle, c_int, lt_write_callback, c_void_p),
    "lt_session_save_report": _fallible(_handle, _handle, c_int, c_char_p),
    "lt_document_write": _fallible(c_char_p, c_int, lt_write_callback, c_void_p),
    "lt_name_write": (c_int, c_char_p, c_int, c_int, lt_write_callback, c_void_p),
    "lt_format_bytes": (c_char_p, c_int64, c_char_p),
    "lt_format_seconds": (c_char_p, c_double, c_char_p),
    "lt_parse_budget": _fallible(c_char_p, POINTER(c_int64)),
    "lt_trainer_open_from": _fallible(
        POINTER(lt_model_source), POINTER(lt_session_options), POINTER(lt_trainer_options), POINTER(_handle)
    ),
    "lt_trainer_open": _fallible(c_char_p, POINTER(lt_session_options), POINTER(lt_trainer_options), POINTER(_handle)),
    "lt_trainer_close": (None, _handle),
    "lt_trainer_session": (_handle, _handle),
    "lt_trainer_weight_count": (c_int, _handle),
    "lt_trainer_weight": (POINTER(lt_weight_info), _handle, c_int),
    "lt_trainer_find_weight": (c_int, _handle, c_char_p),
    "lt_trainer_freeze": _fallible(_handle, c_int, c_bool),
    "lt_bind_weight_memory": _floats,
    "lt_trainer_read_weight": _floats,
    "lt_trainer_write_weight": _floats,
    "lt_bind_weight_gradient": _floats,
    "lt_trainer_set_loss": _fallible(_handle, c_int, c_int),
    "lt_bind_target_memory": _fallible(_handle, c_int, c_int, _shape, c_void_p),
    "lt_bind_target_file": _fallible(_handle, c_int, c_char_p),
    "lt_bind_target_callback": _fallible(_handle, c_int, c_int, _shape, lt_region_callback, c_void_p),
    "lt_trainer_plan": _fallible(_handle, POINTER(_handle)),
    "lt_trainer_set_rate": _fallible(_handle, c_double),
    "lt_trainer_name_schedule": _fallible(_handle, c_char_p),
    "lt_trainer_step": _fallible(_handle, _run_options),
    "lt_trainer_state_of": (POINTER(lt_trainer_state), _handle),
    "lt_trainer_seed_next": _fallible(_handle, c_uint64),
    "lt_trainer_forward": _fallible(_handle, _run_options, POINTER(lt_ticket)),
    "lt_bind_output_gradient": _floats,
    "lt_bind_input_gradient": _floats,
    "lt_bind_output_gradient_f64": _floats,
    "lt_bind_input_gradient_f64": _floats,
    "lt_trainer_backward": _fallible(_handle, POINTER(lt_ticket), _run_options),
    "lt_trainer_save": _path,
    "lt_trainer_checkpoint": _path,
    "lt_trainer_check_path": _path,
    "lt_trainer_reserve": _fallible(_handle, c_char_p, c_char_p),
    "lt_trainer_resume": _path,
    "lt_infer_outputs": _fallible(POINTER(lt_model_source), POINTER(c_int), _shape, c_int),
    "lt_run_record_write": _fallible(POINTER(lt_run_record), lt_write_callback, c_void_p),
    "lt_write_script": _fallible(c_char_p, POINTER(lt_session_options), POINTER(lt_script_options)),
    "lt_write_script_from": _fallible(
        POINTER(lt_model_source), POINTER(lt_session_options), POINTER(lt_script_options)
    ),
}


def library_path() -> Path:
    """The shared library that LOWTIDE_LIBRARY names, or else the one in the package, or else the checkout's build.

    The library with CUDA can do all that the plain one can, and is taken unless it is out of date.
    """
    if named := os.environ.get("LOWTIDE_LIBRARY"):
        return Path(named).absolute()
    package = Path(__file__).resolve().parent
    names = f"liblowtide_cuda{LIBRARY_SUFFIX}", f"liblowtide{LIBRARY_SUFFIX}"
    for folder in (package, package.parent.parent / "build"):
        if built := [path for name in names if (path := folder / name).exists()]:
            return max(built, key=lambda path: path.stat().st_mtime_ns)
    raise ImportError(f"{package} lacks {names[1]}: run make in the checkout, or name one in LOWTIDE_LIBRARY")


def _load() -> ctypes.CDLL:
    path = library_path()
    try:
        library = ctypes.CDLL(str(path))
        for name, (result, *arguments) in SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise ImportError(f"cannot use {path}: {error}") from error
    return library


lib = _load()


def text(raw: bytes | None) -> str:
    """Decodes a name or a message from the library, which may hold any bytes."""
    return (raw or b"").decode(errors="backslashreplace")


def c_path(path: str | bytes | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise UsageError(f"the path {path!r} holds a null character")
    return encoded


_CLASSES: dict[int, type[Error]] = {Status.SYSTEM: ResourceError, Status.USAGE: UsageError, Status.DATA: DataError}


def call(function: Any, *arguments: object, session: c_void_p | int | None = None) -> None:
    """Calls a function that returns a status, and raises its error. A BudgetError takes `min_bytes` from `session`."""
    error = lt_error()
    status = function(*arguments, error)
    if status == Status.OK:
        return
    message = printable(text(error.message))
    if status == Status.BUDGET:
        raise BudgetError(message, lib.lt_session_summary(session).contents.min_bytes if session else 0)
    raise _CLASSES.get(status, Error)(message)
