"""Tensors that have no ordinary memory, as inputs, weights and gradients."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_map_only
from twins import Function, compare, learn, runs_in_lowtide

from lowtide import UsageError
from lowtide.torch import wrap


class Boxed(torch.Tensor):
    """Keeps its values in another tensor, as DTensor and quantised weights do."""

    @staticmethod
    def __new__(cls, inner):
        boxed = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        boxed.inner = inner
        return boxed

    @classmethod
    def __torch_dispatch__(cls, op, _, args=(), kwargs=None):
        return tree_map_only(torch.Tensor, Boxed, op(*tree_map_only(Boxed, lambda x: x.inner, args), **(kwargs or {})))


def freed(x):
    x.untyped_storage().resize_(0)
    return x


LAZY = {
    "zeros": lambda x: torch._efficientzerotensor(x.shape),
    "negative": lambda x: x._neg_view(),
    "conjugate": lambda x: torch.complex(x, 2 * x).conj().imag,
    "expanded": lambda x: x[:1, :1].expand(x.shape),
}


def scaled_layer():
    model = Function(lambda m, x: m.layer((x + m.shift).tanh()), layer=nn.Linear(4, 4))
    model.register_buffer("shift", torch.ones(4, 4))
    return model


@pytest.mark.parametrize("make", LAZY.values(), ids=LAZY)
def test_lazy_tensors(make):
    def steps(net):
        net(make(torch.randn(4, 4))).backward(make(torch.randn(4, 4)))
        return learn(
            lambda x: torch.func.functional_call(net, {"shift": make(torch.randn(4, 4))}, x), torch.randn(4, 4)
        )

    compare(scaled_layer(), steps)


@pytest.mark.parametrize(
    "loss", [torch.sgn, lambda y: F.embedding(torch.tensor([1, 1, 3]), y, sparse=True)], ids=["zeros", "sparse"]
)
def test_gradients_that_autograd_makes(loss):
    model, x = scaled_layer(), torch.randn(4, 4)
    y = model(x)
    expected = torch.autograd.grad(y, model.layer.weight, torch.autograd.grad(loss(y).sum(), y)[0].to_dense() + 0)
    torch.testing.assert_close(torch.autograd.grad(loss(wrap(model)(x)).sum(), model.layer.weight), expected)


def test_a_tensor_whose_storage_is_freed_is_refused():
    net = wrap(scaled_layer())
    net(torch.ones(4, 4))
    with pytest.raises(UsageError, match="freed"):
        net(freed(torch.ones(4, 4)))
    net.shift = freed(torch.ones(4, 4))
    with pytest.raises(UsageError, match=r"'shift' .*freed"):
        net(torch.ones(4, 4))


def test_a_meta_tensor_among_real_ones_gets_pytorchs_error(divided):
    with pytest.raises(RuntimeError, match="meta"):
        wrap(scaled_layer())(torch.ones(4, 4, device="meta"))


@pytest.mark.parametrize(
    ("make", "unpack"),
    [(torch.Tensor.to_sparse, torch.Tensor.to_dense), (Boxed, lambda x: x.inner)],
    ids=["sparse", "boxed"],
)
def test_pytorch_runs_the_operators_of_a_tensor_that_lowtide_cannot_read(make, unpack, every_segment):
    model = Function(lambda m, x: m.layer(unpack(x * 2)), layer=nn.Linear(4, 4))
    assert runs_in_lowtide(compare(model, lambda net: learn(net, make(torch.rand(4, 4))))(make(torch.rand(4, 4))))


def test_a_subclass_that_only_adds_metadata_is_read_as_a_plain_tensor():
    y = wrap(scaled_layer())(torch.ones(4, 4).as_subclass(type("Labelled", (torch.Tensor,), {})))
    assert type(y) is torch.Tensor and runs_in_lowtide(y)


@pytest.mark.filterwarnings("ignore:Sparse CSR")
def test_a_buffer_without_strides_may_lie_unread():
    model, x = scaled_layer(), torch.randn(4, 4)
    model.register_buffer("adjacency", torch.eye(4).to_sparse_csr())
    torch.testing.assert_close(wrap(model)(x), model(x))


def test_gradients_that_cannot_be_read_are_refused():
    net = wrap(scaled_layer())
    with pytest.raises(UsageError, match="gradient of an output is a Boxed"):
        net(torch.ones(4, 4)).backward(Boxed(torch.ones(4, 4)))
    with pytest.raises(UsageError, match="is_grads_batched"):
        torch.autograd.grad(net(torch.ones(4, 4)), net.layer.bias, torch.ones(2, 4, 4), is_grads_batched=True)


def test_a_float64_buffer_keeps_its_digits():
    model = Function(lambda m, x: m.total.add_(x) - 1)
    model.register_buffer("total", torch.tensor([1 + 1e-12, 1e300], dtype=torch.float64))
    compare(model, lambda net: net(torch.full((2,), 1e-13, dtype=torch.float64)), tolerance=0)
