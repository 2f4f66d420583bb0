"""Divides a part of the budget among the block caches of the stores that a run reads and writes."""

from collections.abc import Sequence

from ._bindings import Binding
from ._native import lib
from .sizes import Budget, parse_budget

_CACHE_SHARE = 1 / 2  # the largest share of the budget that the block caches of stores take
_LARGEST_DEFAULT_CACHE = 2**28


def cache_range(bindings: Sequence[Binding], asked: Budget) -> tuple[int, int]:
    """The bytes that the stores' caches need at least, and the bytes that they get if the model leaves room."""
    needs = [binding.cache_bytes() for binding in bindings]
    least, most = sum(least for least, _ in needs), sum(most for _, most in needs)
    if not most:
        return 0, 0
    budget = parse_budget(asked) or min(lib.lt_available_bytes(), 2 * _LARGEST_DEFAULT_CACHE)
    return least, max(min(int(budget * _CACHE_SHARE), most), least)


def share_cache(bindings: Sequence[Binding], total: int) -> None:
    """Gives each store the fewest bytes that its cache needs, and splits the rest of `total` in proportion to size."""
    needs = [binding.cache_bytes() for binding in bindings]
    spare, wanted = total - sum(least for least, _ in needs), sum(most - least for least, most in needs)
    for binding, (least, most) in zip(bindings, needs, strict=True):
        binding.allowance = least + spare * (most - least) // max(wanted, 1)
