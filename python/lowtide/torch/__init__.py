"""lowtide for PyTorch modules: run and train them inside a budget, export them, and explain their memory."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .explain import explain
    from .export import export
    from .places import CaptureError
    from .wrap import wrap

__all__ = ["CaptureError", "explain", "export", "wrap"]
_HOMES = {"CaptureError": "places"}


class _Package(ModuleType):
    """Imports each function at its first use, since the three need different parts of PyTorch."""

    def __getattr__(self, name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}"), name)

    def __setattr__(self, name: str, value: object) -> None:
        # Importing a submodule would put it in the place of the function that has its name.
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *__all__})


sys.modules[__name__].__class__ = _Package
