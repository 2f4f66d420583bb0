"""An embedding's options through wrap, against PyTorch: sparse gradients, padding, max_norm and scaling."""

import pytest
import torch
from torch import nn
from twins import Function, compare

import lowtide

BATCHES = torch.tensor([[[0, 2, 2], [1, 5, 2]], [[2, 3, 4], [4, 0, 0]], [[5, 5, 1], [3, 3, 3]]])


def with_table(body, **options):
    torch.manual_seed(0)
    return Function(body, table=nn.Embedding(7, 4, **options))


def training(optimiser, loss=lambda y: y.sin().sum()):
    def train(net):
        steps, layouts = optimiser(net.parameters(), 0.1), []
        for batch in BATCHES:
            steps.zero_grad()
            loss(net(batch)).backward()
            layouts.append(net.table.weight.grad.layout)
            steps.step()
        net.table.weight.grad = net.table.weight.grad.to_dense()
        return layouts

    return train


@pytest.mark.parametrize("options", [{}, {"padding_idx": 2}, {"max_norm": 1.5}], ids=str)
def test_sparse_adam_moves_the_rows_that_were_read(options):
    """The first column is read and gets a gradient of 0, so that only its momentum moves it."""
    model = with_table(lambda m, i: m.table(i) * torch.arange(3)[:, None] + m.table(i[:1] // 2), sparse=True, **options)
    compare(model, training(torch.optim.SparseAdam))


def test_a_dense_use_of_the_table_makes_its_gradient_dense():
    def tied(m, i):
        return m.table(i), m.table(i) @ m.table.weight.T

    for output in (0, 1):
        compare(with_table(tied, sparse=True), training(torch.optim.SGD, lambda y, n=output: y[n].sin().sum()))


def test_a_sparse_gather():
    compare(with_table(lambda m, i: m.table.weight.gather(0, i, sparse_grad=True)), training(torch.optim.SGD))


@pytest.mark.parametrize(
    "options", [{"scale_grad_by_freq": True, "padding_idx": -2}, {"max_norm": 2.5, "norm_type": 1}], ids=str
)
def test_options_of_a_dense_embedding(options):
    compare(with_table(lambda m, i: m.table(i), **options), training(torch.optim.SGD))


def test_a_file_has_no_outputs_for_sparse_gradients(tmp_path):
    lowtide.torch.export(nn.Embedding(7, 4, sparse=True), BATCHES[0], tmp_path / "table.onnx", input_names=["index"])
    with lowtide.Session(tmp_path / "table.onnx") as session:
        assert len(session.run(None, {"index": BATCHES[0].numpy()})) == 1
