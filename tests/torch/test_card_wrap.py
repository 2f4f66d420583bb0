"""wrap with the engine that it takes for an NVIDIA card, on the emulated one.

PyTorch cannot put a tensor there. So each tensor whose address the engine takes gets a twin on the card, which is
filled where the engine waits for PyTorch's stream, and read back when the library returns or reports a gradient."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from twins import compare, gradients_of, images, learn, small_net

from lowtide.torch import engine
from lowtide.torch.capture import capture
from lowtide.torch.replay import ReplayEngine
from lowtide.torch.wrap import pool
from lowtide.torch.wrap.card_engine import CardEngine

host_address = torch.Tensor.data_ptr


class Twins:
    def __init__(self, driver):
        self._driver, self._places = driver, {}
        self._context = c_void_p()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), 0)
        self._call("cuCtxPushCurrent_v2", self._context)

    def _call(self, name, *arguments):
        assert getattr(self._driver, name)(*arguments) == 0, name

    def address(self, tensor):
        key = (host_address(tensor), tensor.nbytes)
        if tensor.nbytes and key not in self._places:
            self._places[key] = (tensor, place := c_uint64())
            self._call("cuMemAlloc_v2", byref(place), c_size_t(tensor.nbytes))
        return self._places[key][1].value if tensor.nbytes else 0

    def upload(self):
        for (address, size), (_, place) in self._places.items():
            self._call("cuMemcpyHtoD_v2", place, c_void_p(address), c_size_t(size))
        self._call("cuCtxSynchronize")

    def download(self):
        for (address, size), (_, place) in self._places.items():
            self._call("cuMemcpyDtoH_v2", c_void_p(address), place, c_size_t(size))

    def close(self):
        for _, place in self._places.values():
            self._call("cuMemFree_v2", place)
        self._call("cuCtxPopCurrent_v2", byref(self._context))
        self._call("cuDevicePrimaryCtxRelease_v2", 0)


@pytest.fixture
def on_the_card(emulated_card, monkeypatch):
    """Returns the engines that have been opened."""
    twins, opened = Twins(ctypes.CDLL(emulated_card / "libcuda.so.1")), []

    class Twinned(CardEngine):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            opened.append(self)

        def forward(self, call):
            with monkeypatch.context() as patch:
                patch.setattr(torch.Tensor, "data_ptr", lambda tensor: twins.address(tensor))
                return super().forward(call)

        def backward(self, call, token, output_gradients, ready=None):
            def deliver(*arguments):
                twins.download()
                ready(*arguments)

            with monkeypatch.context() as patch:
                patch.setattr(torch.Tensor, "data_ptr", lambda tensor: twins.address(tensor))
                return super().backward(call, token, output_gradients, ready and deliver)

        def run(self, *arguments):
            super().run(*arguments)
            twins.download()

    monkeypatch.setattr(torch.cuda, "current_stream", lambda _=None: SimpleNamespace(synchronize=twins.upload))
    monkeypatch.setattr(pool, "open_engine", Twinned)
    yield opened
    for each in opened:
        each.close()
    twins.close()


def test_a_training_loop(on_the_card):
    def scenario(net):
        optimiser, seen = torch.optim.SGD(net.parameters(), 0.01), []
        for _ in range(2):
            x = images().contiguous(memory_format=torch.channels_last).requires_grad_()
            optimiser.zero_grad()
            seen += [(net(x).sin().sum() + net(x * 2).cos().sum()).backward(), x.grad]
            optimiser.step()
        with torch.no_grad():
            return seen, net.eval()(images())

    compare(small_net(), scenario, budget="16M", host_budget="1G")
    assert all(0 < each.peak_bytes() <= 16 * 2**20 for each in on_the_card)


def test_autocast(on_the_card):
    def scenario(net):
        with torch.autocast("cpu", torch.bfloat16):
            return learn(net, torch.rand(4, 8))

    compare(nn.Linear(8, 8), scenario, tolerance=2e-2)
    assert on_the_card


def test_each_gradient_is_complete_when_it_is_announced(on_the_card):
    """DistributedDataParallel starts its exchange then."""
    model, x, announced = small_net(), images(), {}
    captured = capture(model, (x,))
    weights = model.state_dict(keep_vars=True)
    operands = [x, *(weights[name] for name in captured.weights)]
    call = engine.Operands.of(captured, operands, [tensor.requires_grad for tensor in operands], seed=0)
    card = pool.open_engine(captured, engine.Settings(0), x.device)
    outputs, token = card.forward(call)
    flowing = [torch.ones_like(y) if y.is_floating_point() else None for y in outputs]
    card.backward(call, token, flowing, lambda name, gradient: announced.update({name: gradient.clone()}))
    model(x).sum().backward()
    torch.testing.assert_close(announced, gradients_of(model), atol=1e-4, rtol=1e-4)


def test_without_a_card_the_plan_is_replayed():
    captured = capture(small_net(), (images(),))
    with pytest.warns(RuntimeWarning, match="(NVIDIA's driver|no device 'cuda').*replay the plan"):
        assert isinstance(pool.open_engine(captured, engine.Settings(0), torch.device("cuda:99")), ReplayEngine)
