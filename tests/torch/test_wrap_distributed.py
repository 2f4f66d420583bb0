"""A wrapped module under DistributedDataParallel. Run as a program, this file is one of two processes."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from cards import use_card
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map_only
from twins import Function, assert_same, compare, gradients_of, images, learn, small_net

from lowtide.torch import plan, wrap
from lowtide.torch.replay import ReplayEngine
from lowtide.torch.wrap import pool
from lowtide.torch.wrap.delivery import Delivery
from lowtide.torch.wrap.native_engine import NativeEngine

# ---- Two processes ----


def with_an_idle_parameter():
    """BatchNorm sees each process's own samples."""
    net = small_net()
    net.register_parameter("idle", nn.Parameter(torch.ones(1)))
    return net


def train_on(net, model, shares):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    data = torch.rand(3, 2, 2, 2, 3, 9, 9, generator=torch.Generator().manual_seed(0))
    for step in data.to(next(model.parameters()).device):
        optimizer.zero_grad()
        for first, second in step[list(shares)]:
            ((net(first) * net(second)).mean() / len(shares)).backward()
        optimizer.step()
    return gradients_of(model), [weight.detach() for weight in model.parameters()]


def with_branches():
    """A plan could take its two branches in either order."""
    torch.manual_seed(0)
    norms = (
        nn.BatchNorm2d(4),
        nn.BatchNorm2d(4, momentum=None, affine=False),
        nn.BatchNorm1d(4, track_running_stats=False),
    )
    left, right = (nn.Sequential(nn.Conv2d(3, 4, 3), norm, nn.Tanh()) for norm in norms[:2])
    return Function(lambda m, x: m.last((m.left(x) * m.right(x)).flatten(2)), left=left, right=right, last=norms[2])


def train_synchronised(net, model, shares):
    """The processes' shares of a batch differ in size. Two passes wait at once, so the first is repeated."""
    optimizer, generator = torch.optim.SGD(model.parameters(), 0.1), torch.Generator().manual_seed(0)
    for pair in torch.rand(2, 2, 5, 3, 40, 40, generator=generator) + 3:
        optimizer.zero_grad()
        first, second = pair[:, shares]
        loss = (net(first) * net(second).exp()).sum() / 1000
        (loss * (distributed.get_world_size() if distributed.is_initialized() else 1)).backward()
        optimizer.step()
    return gradients_of(model), dict(model.state_dict())


def with_a_foreign_call():
    """Its gradient starts a backward pass of its own, on the thread that delivers the others."""
    net = small_net()
    net[2] = Function(lambda _, y: y.tanh().i0())
    return net


def on_a_card(rank):
    """Both processes use the same card."""
    with pytest.MonkeyPatch.context() as patch:
        card = use_card(patch, None if torch.cuda.is_available() else Path(os.environ["LOWTIDE_CUDA_PATH"]))
        model, overlapped, ready = with_a_foreign_call().to(card.device), [], Delivery._ready
        patch.setattr(Delivery, "_ready", lambda *arguments: overlapped.append(1) or ready(*arguments))
        with card.another_stream():
            found = train_on(DistributedDataParallel(wrap(model, "16M")), model, [rank])
            assert overlapped and card.opened
            return tree_map_only(torch.Tensor, torch.Tensor.cpu, found)


def one_of_two(folder, rank):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    model = with_an_idle_parameter()
    found = {"plain": train_on(DistributedDataParallel(wrap(model, "16M"), find_unused_parameters=True), model, [rank])}

    model = with_branches()
    net = DistributedDataParallel(wrap(model, ["min", "64M"][rank]), broadcast_buffers=False)
    nn.SyncBatchNorm.convert_sync_batchnorm(model)  # only now, since DistributedDataParallel refuses one on the CPU
    if rank == 0:
        found["graphs"] = len(plan(net.module, images()).graphs)
    found["synchronised"] = train_synchronised(net, model, [slice(2), slice(2, 5)][rank])
    if torch.cuda.is_available() or "LOWTIDE_CUDA_PATH" in os.environ:
        found["card"] = on_a_card(rank)
    torch.save(found, folder / f"{rank}.pt")
    distributed.destroy_process_group()


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, emulator_environment):
    folder = tmp_path_factory.mktemp("ranks")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    environment |= {} if torch.cuda.is_available() else emulator_environment
    ranks = [subprocess.Popen([sys.executable, __file__, folder, str(rank)], env=environment) for rank in range(2)]
    try:
        assert [rank.wait(600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def test_two_processes_get_the_gradients_of_one_and_share_a_sync_batch_norms_statistics(outcomes):
    plain, whole = with_an_idle_parameter(), with_branches()
    expected = train_on(plain, plain, shares=(0, 1)), train_synchronised(whole, whole, slice(5))
    for found in outcomes:
        assert_same((found["plain"], found["synchronised"]), expected, 1e-3)
    assert outcomes[0]["graphs"] == 1


def test_two_processes_on_a_card_get_the_gradients_of_one(outcomes):
    if "card" not in outcomes[0]:
        pytest.skip("the emulated card is not built; `make test` builds it")
    plain = with_a_foreign_call()
    assert_same([found["card"] for found in outcomes], [train_on(plain, plain, shares=(0, 1))] * 2, 1e-3)


# ---- Gradients as they complete ----


@pytest.fixture
def alone(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    yield
    distributed.destroy_process_group()


def deep_net():
    torch.manual_seed(0)
    block = [(nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.Tanh()) for _ in range(4)]
    return nn.Sequential(nn.Conv2d(3, 32, 1), *(layer for layers in block for layer in layers))


@pytest.mark.parametrize("engine", [NativeEngine, ReplayEngine])
def test_an_exchange_starts_before_the_backward_pass_ends(alone, monkeypatch, engine):
    """The pass is held up at its end until a bucket has been sent, which without an overlap would be never."""
    sent, overlaps, backward = threading.Event(), [], engine.backward

    def waiting(*args):
        gradients = backward(*args)
        overlaps.append(sent.wait(20))
        return gradients

    def send(_, bucket):
        sent.set()
        return distributed.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda done: done.value()[0])

    def scenario(net):
        net = DistributedDataParallel(net, bucket_cap_mb=0.01)
        net.register_comm_hook(None, send)
        for _ in range(3):
            sent.clear()
            learn(net, images(side=32))

    monkeypatch.setattr(engine, "backward", waiting)
    if engine is ReplayEngine:
        monkeypatch.setattr(pool, "open_engine", ReplayEngine)
    compare(deep_net(), scenario, 1e-2)
    assert overlaps == [True] * 3


def test_autograd_works_as_ever(alone):
    def scenario(net):
        model, net, x = net, DistributedDataParallel(net, find_unused_parameters=True), images(requires_grad=True)
        with net.no_sync():
            y = net(x).square().sum()
            some = torch.autograd.grad(y, [x, model[3].bias], retain_graph=True)
            (slope,) = torch.autograd.grad(y, x, create_graph=True)
            (y + slope.square().sum()).backward()
        return some, learn(net, x), x.grad

    compare(small_net(), scenario, 1e-3)


def test_a_failure_on_the_other_thread_is_raised_by_backward(alone, monkeypatch):
    net = DistributedDataParallel(wrap(small_net()))
    monkeypatch.setattr(NativeEngine, "backward", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        learn(net, images())
    assert not any(thread.name.startswith("lowtide") for thread in threading.enumerate())


if __name__ == "__main__":
    one_of_two(Path(sys.argv[1]), int(sys.argv[2]))
