"""An index, a label or a probability out of range fails a wrapped module's call exactly where it fails PyTorch's."""

import math

import pytest
import torch
import torch.nn.functional as F
from exported import Function, noise
from torch import nn

import lowtide
from lowtide.torch import wrap

# Each takes a matrix of 3 by 4, and three indices into its rows.
INDEXED = {
    "cross_entropy": F.cross_entropy,
    "smoothed": lambda x, i: F.cross_entropy(x, i, x[0].detach().exp(), label_smoothing=0.1),
    "ignoring": lambda x, i: F.cross_entropy(x, i, ignore_index=255),
    "pixels": lambda x, i: F.nll_loss(x.T[None, :, None].contiguous(), i[None, None], reduction="none"),
    "multi_margin": F.multi_margin_loss,
    "one_hot": lambda x, i: x * F.one_hot(i, 4),
    "embedding": lambda x, i: F.embedding(i.int(), x.T, padding_idx=1, scale_grad_by_freq=True),
    "gather": lambda x, i: x.gather(1, i.expand(3, 3)),
    "index_select": lambda x, i: x.index_select(1, i),
    "scatter": lambda x, i: x.scatter(1, i[:, None], 1.0),
    "scatter_add": lambda x, i: x.scatter_add(1, i[:, None], x[:, :1]),
    "scatter_mean": lambda x, i: x.scatter_reduce(1, i.expand(3, 3), x[:, :3], "mean", include_self=False),
    "index_add": lambda x, i: x.index_add(1, i, x[:, :3]),
    "index_copy": lambda x, i: x.index_copy(1, i[2:], x[:, :1]),
    "index_fill": lambda x, i: x.index_fill(1, i, 2),
    "index": lambda x, i: x[:, i],
    "pairs": lambda x, i: x[torch.arange(3), i],
    "index_put": lambda x, i: x.index_put((torch.arange(3), i), x[0, 0]),
    "take": lambda x, i: x[0].take(i),
    "unpool": lambda x, i: F.max_unpool2d(x[:, :1, None], i[:, None, None], 2),
}


def same_outcome(module, wrapped, x, other):
    """Asserts that PyTorch and the wrapped module agree, and returns whether both raised."""
    try:
        expected = module(x, other)
    except (IndexError, RuntimeError):
        with pytest.raises(lowtide.DataError, match="out of range"):
            wrapped(x, other)
        return True
    found = wrapped(x, other)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (found, expected)))
    return False


@pytest.mark.parametrize("name", INDEXED)
def test_an_index_fails_or_wraps_as_in_pytorch(name):
    module, x = Function(INDEXED[name]), noise(3, 4).requires_grad_()
    wrapped = wrap(module)
    lasts = (4, -1, -4, -5, -100, 255, 2**40 + 9, 0, 3)
    raised = {last: same_outcome(module, wrapped, x, torch.tensor([1, 0, last])) for last in lasts}
    assert raised[4] and not raised[3]


@pytest.mark.parametrize("value", [0, 1, 1e-30, -1e-9, 1.001, math.nan])
def test_binary_cross_entropy_takes_only_probabilities(value):
    module, fair, odd = nn.BCELoss(), torch.tensor([0.5, 0.25]), torch.tensor([0.5, value])
    wrapped = wrap(module)
    for x, target in ((odd, fair), (fair, odd)):
        assert same_outcome(module, wrapped, x.clone().requires_grad_(), target) == (not 0 <= value <= 1)


@pytest.mark.parametrize("count", [1, 2])
def test_indices_that_the_module_keeps_are_checked(count):
    indices = torch.full([count], -1)
    with pytest.raises(lowtide.DataError, match="the index -1 is out of range: it must be from 0 to 2"):
        wrap(Function(lambda x: x.index_select(0, indices)))(noise(3, 4))


def test_a_parameter_that_is_checked_gets_its_gradient():
    module = Function(lambda layer, target: F.binary_cross_entropy(layer.bias, target), nn.Linear(1, 2))
    bias = nn.init.constant_(module.layers[0].bias, 0.25)
    wrap(module)(torch.tensor([0.0, 1.0])).backward()
    torch.testing.assert_close(bias.grad, torch.tensor([2 / 3, -2]))


def test_an_exported_file_keeps_the_check(tmp_path):
    lowtide.torch.export(nn.Embedding(5, 2), torch.tensor([0]), tmp_path / "table.onnx", input_names=["index"])
    with lowtide.Session(tmp_path / "table.onnx") as session, pytest.raises(lowtide.DataError, match="index -1"):
        session.run(None, {"index": torch.tensor([-1]).numpy()})
