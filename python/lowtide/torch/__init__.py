"""lowtide for PyTorch modules: run and train them inside a budget, export them, and explain their memory.

Each part imports only from the parts listed before it:

    internals/    PyTorch's private APIs, under plain names
    structure.py, operands.py  nested arguments, and the checks that a tensor can be read
    capture/      traces a module, and translates its ATen operators into an ONNX graph
    export/       writes a capture as an ONNX file
    engine.py     the interface of what runs a capture; runner.py has the options that users choose for it
    standing_in.py  the hook through which explain takes the calls of wrapped modules
    replay/       the engine for devices other than the CPU, which runs a plan with PyTorch's operators
    wrap/         the wrapped module: TorchDynamo's graphs, their captures and autograd nodes, and the CPU's engine
    explain/      predicts PyTorch's own memory with a dry run on fake tensors
"""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from lowtide.errors import CaptureError

if TYPE_CHECKING:
    from .explain import explain
    from .export import export
    from .wrap import wrap
    from .wrap.planning import plan

__all__ = ["CaptureError", "explain", "export", "plan", "wrap"]

_MODULES = {"explain": "explain", "export": "export", "plan": "wrap.planning", "wrap": "wrap"}


class _Package(ModuleType):
    """Imports each function at its first use, since they need different parts of PyTorch."""

    def __getattr__(self, name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __setattr__(self, name: str, value: object) -> None:
        # Importing a subpackage would otherwise replace the function of the same name.
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *__all__})


sys.modules[__name__].__class__ = _Package
