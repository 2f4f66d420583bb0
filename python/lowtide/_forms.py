"""Converts between the library's tensors and ONNX Runtime's strings, lists of maps, sequences and optional values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import ValueKind, lt_value_form, text
from .errors import DataError


@dataclass(frozen=True)
class Form:
    """What the tensor of an input or an output stands for. `labels` are its strings, or the keys of its maps."""

    kind: ValueKind
    labels: tuple[str | int, ...]

    @classmethod
    def of(cls, form: lt_value_form) -> "Form":
        if form.numbers:
            return cls(ValueKind(form.kind), tuple(form.numbers[: form.count]))
        return cls(ValueKind(form.kind), tuple(map(text, form.strings[: form.count] if form.count else ())))

    def describe(self, tensor: str, shape: list[Any]) -> tuple[str, list[Any]]:
        """The type and the shape as ONNX Runtime states them, from those of the tensor."""
        if self.kind == ValueKind.STRINGS:
            return "tensor(string)", shape
        if self.kind == ValueKind.MAPS:
            key = "int64" if self.labels and isinstance(self.labels[0], int) else "string"
            return f"seq(map({key},{tensor}))", []
        return (f"seq({tensor})", []) if self.kind == ValueKind.SEQUENCE else (f"optional({tensor})", shape[1:])

    def to_tensor(self, name: str, value: Any, dtype: np.dtype[Any], shape: tuple[int, ...] | None) -> Any:
        """Stacks a list of arrays, or an optional array. A sequence may also come as its stack, or as a file of it."""
        if self.kind == ValueKind.OPTIONAL:
            value = [] if value is None else [value]
        if not isinstance(value, list | tuple):
            return value
        if not value:
            return np.empty([max(size, 0) for size in shape or (0,)], dtype)
        if len(shapes := {np.shape(item) for item in value}) > 1:
            raise DataError(f"the tensors of {name} must have one shape, but have {sorted(shapes)}")
        return np.stack(value)

    def from_tensor(self, array: NDArray[Any]) -> Any:
        if self.kind == ValueKind.STRINGS:
            return np.array(self.labels, object)[array.ravel()].reshape(array.shape)
        if self.kind == ValueKind.MAPS:
            return [dict(zip(self.labels, row, strict=True)) for row in array.tolist()]
        items = [array[index, ...] for index in range(len(array))]
        return items if self.kind == ValueKind.SEQUENCE else next(iter(items), None)
