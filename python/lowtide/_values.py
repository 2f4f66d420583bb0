"""Conversions that raise where NumPy would change a value in silence. The library checks its own conversions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import DataError


def is_masked(given: object) -> bool:
    return isinstance(given, np.ndarray) and hasattr(given, "mask") and np.ma.is_masked(given)


def unmasked(name: str, given: object) -> NDArray[Any]:
    """`np.asarray`, but it refuses masked elements, whose mask would be dropped to expose whatever lies under it."""
    if is_masked(given):
        raise DataError(f"{name} has masked elements, and a model knows no mask: give them a value with .filled()")
    try:
        return np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"{name} cannot be read as an array: {error}") from error


def _changed(values: NDArray[Any], cast: NDArray[Any]) -> NDArray[np.bool_]:
    if values.dtype.kind == cast.dtype.kind == "f":
        return np.isinf(cast) & np.isfinite(values)
    # Comparing across types may round. Casting back does not, but it undoes wrapping, so both tests are needed.
    return (cast != values) | (cast.astype(values.dtype) != values)


def converted(name: str, values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """`values` as `dtype`. Floats may round to a narrower float, and every other value has to stay as it is."""
    if values.dtype == dtype:
        return values
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
        changed = _changed(values, cast)
    if changed.any():
        raise DataError(f"{name}: the value {values[changed].flat[0]} does not fit {dtype.name}")
    return cast
