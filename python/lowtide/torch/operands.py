"""Checks that an engine can read a tensor. An engine takes tensors' addresses, so each needs ordinary memory."""

import torch
from torch import Tensor

from lowtide.errors import UsageError
from lowtide.torch import internals


def byte_span(tensor: Tensor) -> range:
    """The offsets in the tensor's storage from its first element to the end of its last."""
    if not tensor.numel():
        return range(0)
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    first = int(tensor.storage_offset())
    return range(first * tensor.element_size(), (first + reach + 1) * tensor.element_size())


def check_dense(what: str, tensor: Tensor) -> None:
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise UsageError(f"{what} is a sparse, nested or quantised tensor, and lowtide takes only dense ones")


def check_readable(what: str, tensor: Tensor) -> None:
    check_dense(what, tensor)
    if tensor.is_meta:
        raise UsageError(f"{what} is on the meta device, and so has no values")
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        kind = type(tensor).__name__
        raise UsageError(f"{what} is a {kind}, which has operators of its own: convert it to a plain tensor")
    if not internals.has_storage(tensor):
        raise UsageError(f"{what} has no memory of its own, as under vmap or is_grads_batched: call the original there")
    if not internals.is_zero_tensor(tensor) and tensor.untyped_storage().nbytes() < byte_span(tensor).stop:
        raise UsageError(f"{what} has had its storage freed or shrunk, and so has no values")


def with_memory(tensor: Tensor) -> Tensor:
    """The tensor, detached. Autograd's efficient zeros have no memory, so they become one real zero, broadcast."""
    if internals.is_zero_tensor(tensor):
        return torch.zeros((), dtype=tensor.dtype, device=tensor.device).expand(tensor.shape)
    return tensor.detach()


def readable_gradient(gradient: Tensor) -> Tensor:
    """A dense, readable form of an output's gradient, which is sparse if the output is a sparse embedding's table."""
    dense = gradient if gradient.layout == torch.strided else gradient.to_dense()
    check_readable("the gradient of an output", dense)
    return with_memory(dense)
