"""Guards the tensors that leave a graph and are used inside it too.

Autograd only sees the part of such a tensor's gradient that comes from outside the graph. That is all that the backward
pass needs, but it must not be shown to the user as the tensor's gradient.
"""

import weakref
from typing import Any

from torch import Tensor
from torch.autograd.graph import Node
from torch.utils.hooks import unserializable_hook

from lowtide.errors import UsageError
from lowtide.torch import internals


def guard(value: Any, node: Node) -> None:
    """`node` is autograd's node for the pass that has made the value."""
    if not isinstance(value, Tensor) or not value.grad_fn:
        return
    alive = weakref.ref(value)

    def check(_: object) -> None:
        if (tensor := alive()) is None:
            return
        if tensor.retains_grad or internals.gradient_hook_count(tensor) > 1 or internals.is_gradient_asked_for(tensor):
            raise UsageError(
                "a hook, retain_grad() or autograd.grad asks for the gradient of a tensor from the middle of a graph, "
                "which would be incomplete: take that tensor from a forward hook on its layer, or add the hook inside "
                "forward()"
            )

    node.register_prehook(check)
    value.register_hook(unserializable_hook(check))  # autograd.grad may stop short of the node
