"""A card for wrap's tests: the machine's own if PyTorch sees one, and otherwise the emulated one.

PyTorch cannot allocate on the emulated card, so that adopts the memory of CPU tensors. PyTorch's operators run at once,
whereas the card runs nothing until it is waited for. So where PyTorch would queue work in the middle of a pass, the
current stream is waited for, and no other. Work that the library has put elsewhere then shows as a wrong result."""

import ctypes
from contextlib import contextmanager, nullcontext
from ctypes import byref, c_size_t, c_void_p
from types import SimpleNamespace

import torch

from lowtide.torch.wrap import card_engine, pool
from lowtide.torch.wrap.card_engine import CardEngine, CardMemory


class RealCard:
    device = torch.device("cuda", 0)

    def another_stream(self):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        return torch.cuda.stream(stream)

    def allocated_bytes(self):
        return torch.cuda.memory_allocated()

    def install(self, patch):
        torch.backends.cudnn.conv.fp32_precision = "ieee"  # monkeypatch cannot undo this attribute
        return CardEngine


class EmulatedCard:
    device = torch.device("cpu")

    def __init__(self, folder):
        self.driver, self.stream, self.blocks, self._context = ctypes.CDLL(folder / "libcuda.so.1"), 0, {}, c_void_p()
        self.driver.emulated_gpu_adopt.restype = ctypes.c_bool
        assert self.driver.cuInit(0) == self.driver.cuDevicePrimaryCtxRetain(byref(self._context), 0) == 0

    def call(self, name, *arguments):
        assert self.driver.cuCtxPushCurrent_v2(self._context) == 0
        assert getattr(self.driver, name)(*arguments) == 0, name
        assert self.driver.cuCtxPopCurrent_v2(byref(c_void_p())) == 0

    def catch_up(self):
        self.call("cuStreamSynchronize", c_void_p(self.stream))

    @contextmanager
    def another_stream(self):
        self.call("cuStreamCreate", byref(stream := c_void_p()), 1)
        before, self.stream = self.stream, stream.value
        yield
        self.stream = before
        self.call("cuStreamDestroy_v2", stream)

    def allocated_bytes(self):
        return sum(self.blocks.values())

    def install(self, patch):
        card = self

        class Memory(CardMemory):
            def __init__(self, device):
                super().__init__(device)
                self.adopted = set()

            def adopt(self, storage):
                assert card.driver.emulated_gpu_adopt(c_void_p(storage.data_ptr()), c_size_t(storage.nbytes()))

            def new_block(self, size):
                wider = super().new_block(size + 256).fill_(255)
                self.adopt(block := wider[(start := -wider.data_ptr() % 256) : start + size])
                card.blocks[block.data_ptr()] = size
                return block

            def free(self, address):
                card.driver.emulated_gpu_disown(c_void_p(address))
                del card.blocks[address]
                super().free(address)

            def lend(self, tensor):
                super().lend(tensor)
                if (storage := tensor.untyped_storage()).nbytes() and storage.data_ptr() not in self.adopted:
                    self.adopt(storage)
                    self.adopted.add(storage.data_ptr())

            def take_back(self):
                while self.adopted:
                    card.driver.emulated_gpu_disown(c_void_p(self.adopted.pop()))
                super().take_back()

            def elements_at(self, *place):
                card.catch_up()
                return super().elements_at(*place)

        class Engine(CardEngine):
            def backward(self, call, token, flowing, ready=None):
                return super().backward(call, token, flowing, ready and (lambda *done: card.catch_up() or ready(*done)))

        class Torch:
            cuda = SimpleNamespace(
                device=lambda _: nullcontext(),
                is_current_stream_capturing=lambda: False,
                current_stream=lambda _: SimpleNamespace(cuda_stream=card.stream),
            )

            def __getattr__(self, name):
                return getattr(torch, name)

        patch.setattr(card_engine, "torch", Torch())
        patch.setattr(card_engine, "CardMemory", Memory)
        return Engine


def use_card(patch, emulator=None):
    """From now on, wrap opens the card's engine and never replays. The result lists those engines as `opened`."""
    card = EmulatedCard(emulator) if emulator else RealCard()
    engine, card.opened = card.install(patch), []
    patch.setattr(pool, "open_engine", lambda *arguments: card.opened.append(engine(*arguments)) or card.opened[-1])
    return card
