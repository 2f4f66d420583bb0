"""Checks the options that `Session` and `wrap` have in common, and puts them in the library's struct."""

import numbers
import os
import tempfile
import warnings

from ._native import Precision, c_path, lt_session_options, lt_warn_callback, text
from .errors import UsageError, printable
from .sizes import Budget, parse_budget


@lt_warn_callback
def _warn(_user: int | None, message: bytes) -> None:
    warnings.warn(printable(text(message)), RuntimeWarning, stacklevel=2)


def session_options(
    budget: Budget = None,
    spill_dir: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    precision: str | None = None,
    winograd: bool = True,
    seed: int = 0,
    eval: bool = False,
    device: str = "cpu",
    host_budget: Budget = None,
    gpu_profile: str | os.PathLike[str] | None = None,
) -> lt_session_options:
    """The parameters are the keywords that users pass. Raises UsageError for a wrong value."""
    if threads is not None and not 0 <= threads < 2**31:
        raise UsageError(f"{threads} is no number of threads")
    if precision not in (None, "fp32", "tf32", "bf16", "fp16"):
        raise UsageError(f"the precision is 'fp32', 'tf32', 'bf16', 'fp16' or None, not {precision!r}")
    if not isinstance(seed, numbers.Integral) or not 0 <= seed < 2**64:
        raise UsageError(f"the seed is a whole number from 0 to 2**64 - 1, not {seed!r}")
    if not isinstance(device, str) or "\0" in device:
        raise UsageError(f"the device is a name such as 'cpu', not {device!r}")
    return lt_session_options(
        budget_bytes=parse_budget(budget),
        spill_directory=None if spill_dir is None else c_path(spill_dir),
        warn=_warn,
        threads=threads or 0,
        precision=Precision[precision.upper()] if precision else Precision.OF_MODEL,
        no_winograd=not winograd,
        eval=eval,
        seed=seed,
        device=device.encode(errors="replace"),
        host_budget_bytes=parse_budget(host_budget),
        gpu_profile=None if gpu_profile is None else c_path(gpu_profile),
    )


def spilling_options(options: lt_session_options) -> lt_session_options:
    """Changes the options to those for finding the smallest budget with a spill directory. Planning writes nothing."""
    options.budget_bytes, options.spill_directory = parse_budget("min"), c_path(tempfile.gettempdir())
    options.warn = lt_warn_callback()  # the folder is not the user's choice, so its being in memory is no news
    return options
