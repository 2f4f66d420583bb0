"""nn.LSTM, nn.GRU and nn.RNN through `export` and `wrap`."""

import onnx
import pytest
import torch
from exported import compare_cases, differences, noise, run_in_onnx_runtime
from torch import nn
from torch.export import Dim
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from twins import Function, compare, learn, runs_in_lowtide

from lowtide import Session
from lowtide.torch import export, wrap

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections is not supported with oneDNN")


def with_states(layer):
    return Function(lambda self, x, *states: self.rnn(x, states if states[1:] else states[0]), rnn=layer)


def unrolled(cell):
    return Function(lambda self, x: self.cell(x[1], self.cell(x[0])), cell=cell)


def test_results_and_gradients(tmp_path):
    torch.manual_seed(0)
    cases = {
        "lstm": (with_states(nn.LSTM(3, 5, 2, bidirectional=True)), (6, 2, 3), (4, 2, 5), (4, 2, 5)),
        "gru": (with_states(nn.GRU(3, 18, batch_first=True, bidirectional=True)), (2, 7, 3), (2, 2, 18)),
        "relu": (nn.RNN(3, 4, nonlinearity="relu", bias=False, bidirectional=True), (5, 1, 3)),
        "unbatched": (nn.RNN(3, 4), (1, 3)),
        "projected": (with_states(nn.LSTM(3, 5, bidirectional=True, proj_size=2)), (4, 3, 3), (2, 3, 2), (2, 3, 5)),
        "final_only": (Function(lambda self, x: self.rnn(x)[1][1], rnn=nn.LSTM(3, 4)), (5, 2, 3)),
        "lstm_cell": (unrolled(nn.LSTMCell(3, 4)), (2, 2, 3)),
        "gru_cell": (unrolled(nn.GRUCell(3, 4)), (2, 2, 3)),
        "rnn_cell": (unrolled(nn.RNNCell(3, 4)), (2, 2, 3)),
    }
    assert not differences(compare_cases({name: (case[0].eval(), *case[1:]) for name, case in cases.items()}, tmp_path))


def test_an_exported_layer_takes_any_length_and_batch(tmp_path):
    module = Function(lambda self, x: self.rnn(x)[0], rnn=nn.LSTM(3, 5, 2, batch_first=True, bidirectional=True)).eval()
    export(module, noise(2, 9, 3), tmp_path / "m.onnx", input_names=["x"], dynamic_shapes=({0: Dim.AUTO, 1: Dim.AUTO},))
    assert [node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node].count("LSTM") == 2
    with Session(tmp_path / "m.onnx") as session, torch.no_grad():
        for x in (noise(1, 1, 3), noise(3, 40, 3)):
            torch.testing.assert_close(torch.from_numpy(session.run(None, {"x": x.numpy()})[0]), module(x))
            torch.testing.assert_close(run_in_onnx_runtime(tmp_path / "m.onnx", [x])[0], module(x))


def test_a_long_recording_trains_in_a_budget():
    """PyTorch saves 400 MB for this. Its steps, traced one by one, would take minutes."""
    torch.manual_seed(0)
    model = Function(
        lambda self, x: self.head(self.rnn(x)[0]), rnn=nn.GRU(8, 32, batch_first=True), head=nn.Linear(32, 1)
    )
    assert runs_in_lowtide(learn(wrap(model, "48M"), noise(8, 8000, 8)))
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_float64_and_a_state_that_is_passed_on():
    def scenario(net):
        y, state = net(noise(5, 2, 3).double())
        return learn(net, y, state)

    compare(nn.LSTM(3, 3).double(), scenario, tolerance=1e-10)


def test_packed_sequences(every_segment):
    """PyTorch packs and unpacks, and lowtide runs the layer between."""

    def body(self, x, lengths):
        y, (h, c) = self.rnn(pack_padded_sequence(x, lengths))
        return pad_packed_sequence(y)[0], h, c

    def scenario(net):
        return [learn(net, noise(5, 3, 2), torch.tensor(lengths)) for lengths in ([5, 3, 2], [5, 4, 1])]

    net = compare(Function(body, rnn=nn.LSTM(2, 4, bidirectional=True, proj_size=3)), scenario)
    assert runs_in_lowtide(net(noise(5, 3, 2), torch.tensor([5, 4, 1]))[1])


def test_a_layer_between_graphs_counts_with_its_gates(divided):
    """Its results alone are small enough to be left to PyTorch, which would allocate megabytes for the gates."""

    def body(self, x, lengths):
        return self.rnn(pack_padded_sequence(x, lengths, enforce_sorted=False))[1]

    net = wrap(Function(body, rnn=nn.GRU(2, 32, 2)), "16M")
    assert runs_in_lowtide(net(noise(1000, 2, 2), torch.tensor([700, 1000])))


def test_a_gradient_penalty_goes_through_an_lstm():
    def scenario(net):
        x = noise(3, 2, 3).requires_grad_()
        (slope,) = torch.autograd.grad(net(x)[0].sin().sum(), x, create_graph=True)
        slope.square().sum().backward()
        return x.grad

    compare(nn.LSTM(3, 4), scenario)


def test_dropout_lies_between_the_layers():
    net = wrap(nn.GRU(3, 8, 2, dropout=0.5))
    (y, h), (other_y, other_h) = net(noise(6, 2, 3)), net(noise(6, 2, 3))
    assert runs_in_lowtide(h) and y.all() and torch.equal(h[0], other_h[0]) and not torch.equal(y, other_y)
