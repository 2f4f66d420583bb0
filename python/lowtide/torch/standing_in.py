"""Lets `explain` take the calls of wrapped modules during a dry run, without loading `wrap`."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol

from torch import nn

from .runner import Options


class StandIn(Protocol):
    def __call__(
        self,
        module: nn.Module,
        options: Options,
        args: Any,
        kwargs: Any,
        method: Callable[..., Any] | None = None,
        loss: Callable[[Any, Any], Any] | None = None,
    ) -> Any:
        """Returns what the call would. `module` is the original, and a `method` of None stands for its `forward`."""


STAND_IN: ContextVar[StandIn | None] = ContextVar("STAND_IN", default=None)
