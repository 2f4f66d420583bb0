"""Fake tensors: ordinary to autograd, autocast and the user's code, but with no memory behind them.

Their storages have a size and an identity, so PyTorch itself decides when one is freed. They are lighter than
PyTorch's own FakeTensor, which only answers what an operator returns (see operators.py).

A tensor on the imitated GPU lives on the meta device, where no CPU-only path is taken, but reports "cuda" to Python.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lowtide.errors import UsageError
from lowtide.torch import internals

from .trace import Block, Kind, Moment

CUDA_BLOCK_BYTES = 512
KNOWN_BYTES = 1 << 18  # counters, masks and index arithmetic up to this size are really computed


class NeedsData(BaseException):
    """The dry run cannot go on without a tensor's values. It is no `Exception`, so the user's handlers let it pass."""


class Spec(NamedTuple):
    """The metadata of a tensor."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    nbytes: int  # the size of the whole storage

    @classmethod
    def of(cls, tensor: Tensor, nbytes: int) -> Spec:
        return cls(tuple(tensor.shape), tensor.stride(), tensor.dtype, nbytes)

    @classmethod
    def dense(cls, tensor: Tensor) -> Spec:
        """The metadata of a dense copy of the tensor, which keeps its order of axes."""
        like = torch.empty_strided(tensor.shape, tensor.stride(), device="meta")
        strides = torch.empty_like(like).stride()
        return cls(tuple(tensor.shape), strides, tensor.dtype, tensor.numel() * tensor.dtype.itemsize)


class Backing:
    """An attribute of a fake storage. It is collected with the storage, and then notes when the block died."""

    __slots__ = ("block", "moments", "values")

    def __init__(self, block: Block, moments: list[Moment], values: torch.UntypedStorage | None) -> None:
        self.block, self.moments, self.values = block, moments, values

    def __del__(self) -> None:
        self.block.died = len(self.moments)


class FakeTensor(Tensor):
    __torch_function__ = internals.NO_TORCH_FUNCTION
    stand_in = torch.device("cpu")

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise UsageError("this tensor was made inside lowtide.torch.explain, and has no data")

    def __repr__(self, **_: object) -> str:
        return f"tensor(..., size={tuple(self.shape)}, dtype={self.dtype})"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.dim() == 0 and self.is_floating_point() else repr(self)

    def __bool__(self) -> bool:
        return self._read("a condition on a tensor", bool)

    def __int__(self) -> int:
        return int(self.item()) if self.dtype is torch.int64 else self._read("int() of a tensor", int)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        copy = memo[id(self)] = self.detach().clone().requires_grad_(self.requires_grad)
        internals.set_is_parameter(copy, isinstance(self, torch.nn.Parameter))
        backing_of(copy).block.kind = backing_of(self).block.kind
        return copy

    def tolist(self) -> Any:
        return self.item() if self.dim() == 0 else self._read("tolist()", Tensor.tolist)

    def numpy(self, **_: object) -> Any:
        return np.array(self.item()) if self.dim() == 0 else self._read("numpy()", Tensor.numpy)

    def data_ptr(self) -> int:
        raise NeedsData("data_ptr() needs a tensor's memory")

    def _read(self, use: str, convert: Callable[[Tensor], Any]) -> Any:
        if backing_of(self).values is None:
            raise NeedsData(f"{use} depends on the data")
        with internals.without_dispatch():
            return convert(real_values(self))


class FakeCudaTensor(FakeTensor):
    stand_in = torch.device("meta")
    device = torch.device("cuda", 0)
    is_cuda = True
    is_meta = False


def backing_of(tensor: Tensor) -> Backing:
    return tensor.untyped_storage().backing


def real_values(fake: Tensor) -> Tensor:
    """A real view of a fake tensor whose values are known."""
    real = torch.empty(0, dtype=fake.dtype, device="cpu")
    return real.set_(backing_of(fake).values, fake.storage_offset(), fake.shape, fake.stride())


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Applies `function` to each tensor in an operator's arguments or results, which nest only lists and tuples."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, list):
        return [map_tensors(function, item) for item in value]
    if isinstance(value, tuple):
        return tuple([map_tensors(function, item) for item in value])
    return value


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, value)
    return found


def _shell(cls: type[FakeTensor], spec: Spec) -> FakeTensor:
    return internals.wrapper_subclass(
        cls, spec.shape, strides=spec.strides, dtype=spec.dtype, device=cls.stand_in, storage_size=spec.nbytes
    )


class Memory:
    """Makes fake tensors, and keeps the account of their storages."""

    def __init__(self, device: str, dtype: torch.dtype | None = None) -> None:
        self._dtype = dtype  # the user's floating-point tensors are converted to it
        self.resident = FakeCudaTensor if device == "cuda" else FakeTensor
        self._granule = CUDA_BLOCK_BYTES if device == "cuda" else 1
        self.moments: list[Moment] = []
        self.blocks: list[Block] = []
        self._fakes: dict[int, tuple[Tensor, FakeTensor]] = {}
        self._storages: dict[tuple[torch.UntypedStorage, type], torch.UntypedStorage] = {}

    def allocate(self, cls: type[FakeTensor], spec: Spec, values: torch.UntypedStorage | None = None) -> FakeTensor:
        """A tensor with a new storage, which is alive from the next moment on."""
        nbytes = -(-spec.nbytes // self._granule) * self._granule
        block = Block(nbytes, spec.dtype, spec.shape, Kind.TEMPORARIES, born=len(self.moments))
        block.counted = cls is self.resident
        self.blocks.append(block)
        fake = _shell(cls, spec)
        fake.untyped_storage().backing = Backing(block, self.moments, values)
        return fake

    def fake_of(self, tensor: Tensor, *, on_device: bool) -> FakeTensor:
        """The fake of one of the user's tensors. If anything uses it, it counts as alive from the start."""
        if id(tensor) not in self._fakes:
            if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_nested:
                raise UsageError("explain takes dense tensors only, not sparse, nested or quantised ones")
            if torch.nn.parameter.is_lazy(tensor):
                raise UsageError("a lazy module has no shapes yet: call it once, on a small input, before explain")
            cls = self.resident if on_device or tensor.is_cuda else FakeTensor
            with internals.without_dispatch(), torch.inference_mode(False), torch.no_grad():
                self._fakes[id(tensor)] = tensor, self._imitate(tensor, cls)
        return self._fakes[id(tensor)][1]

    def originals_of(self, blocks: Container[Block]) -> list[Tensor]:
        """The user's tensors whose fakes lie in these blocks."""
        return [tensor for tensor, fake in self._fakes.values() if backing_of(fake).block in blocks]

    def _imitate(self, tensor: Tensor, cls: type[FakeTensor]) -> FakeTensor:
        if self._dtype and tensor.is_floating_point() and tensor.dim():
            tensor = torch.empty_like(tensor, dtype=self._dtype, device="meta")
        if cls is FakeCudaTensor and not tensor.is_cuda:  # a copy to the GPU takes the view, not its whole storage
            tensor = _compact(tensor)
        storage = tensor.untyped_storage()
        spec = Spec.of(tensor, storage.nbytes())
        if (storage, cls) not in self._storages:
            first = self.allocate(cls, spec, storage.cpu().clone() if keeps_values(tensor) else None)
            block = backing_of(first).block
            block.born, block.kind, block.counted = 0, Kind.INPUTS, False
            self._storages[storage, cls] = first.untyped_storage()
        return _shell(cls, spec).set_(self._storages[storage, cls], tensor.storage_offset(), spec.shape, spec.strides)


def keeps_values(tensor: Tensor) -> bool:
    """Whether the tensor looks like a counter, a mask or a list of lengths, on whose values code commonly branches."""
    storage = tensor.untyped_storage()
    small = storage.device.type != "meta" and storage.nbytes() <= KNOWN_BYTES
    return small and not tensor.requires_grad and (tensor.dim() == 0 or not tensor.is_floating_point())


def _compact(tensor: Tensor) -> Tensor:
    spec = Spec.dense(tensor)
    if spec.nbytes == tensor.untyped_storage().nbytes():
        return tensor
    if spec.nbytes <= KNOWN_BYTES and keeps_values(tensor):
        return tensor.clone()
    return torch.empty_strided(spec.shape, spec.strides, dtype=spec.dtype, device="meta")
