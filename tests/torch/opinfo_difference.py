"""The form of a deliberate difference from PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch


@dataclass(frozen=True)
class Difference:
    name: str  # the first cell of its row in docs/differences.md
    operators: str  # patterns of OpInfo names, with spaces between them
    # Takes an opinfo_judge.Mismatch, and gives the mask of the elements that may differ.
    where: Callable = lambda mismatch: False
    # Takes a case and its tensors, and says whether lowtide may give a result where PyTorch raises.
    accepts: Callable = lambda case, tensors: False

    def applies_to(self, name):
        return any(fnmatch(name, pattern) for pattern in self.operators.split())
