"""`lowtide train` on exported files: the roles of tensors, other batch sizes, and what cannot be trained."""

import onnx
import pytest
import torch
import torch.nn.functional as F
from exported import Function, noise, run_in_onnx_runtime
from runner import Runner
from safetensors.torch import load_file
from torch import nn

from lowtide import Session
from lowtide.torch import CaptureError, export


def least_batch(path):
    return int({entry.key: entry.value for entry in onnx.load(path).metadata_props}["lowtide.least_batch"])


def train(model, x, folder, example, batch, axes=None):
    shape = [2 * size if axis and axis in (axes or ()) else size for axis, size in enumerate(x[:example].shape)]
    export(model, x.new_empty(shape), folder / "model.onnx", dynamic_shapes=(axes,))
    runner, target = Runner(folder), torch.ones(len(x), *model(x[:example]).shape[1:])
    words = [*runner.arguments(folder / "model.onnx", x.numpy()), "--target", runner.save(target.numpy())]
    options = ["--loss", "mse", "--optimizer", "sgd", "--lr", 0.1, "--epochs", 1, "--batch", batch]
    return runner.call("train", *words, *options, "--save", folder / "trained.safetensors")


def assert_trains_as_pytorch(model, x, folder, example=4, batch=4, axes=None):
    result = train(model, x, folder, example, batch, axes)
    assert result.stderr == ""
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for samples in x.split(batch):
        optimizer.zero_grad()
        (model(samples) - 1).square().mean().backward()
        optimizer.step()
    expected = dict(model.named_parameters()) | dict(model.named_buffers())
    torch.testing.assert_close(load_file(folder / "trained.safetensors"), expected, check_stride=False)


@pytest.mark.parametrize("axes", [(0, 2, 3), (2, 3)])
def test_dynamic_axes_train_at_another_size_and_batch(axes, tmp_path):
    layers = nn.Conv2d(3, 3, 3, padding=1, bias=False), nn.BatchNorm2d(3, track_running_stats=False)
    model = Function(lambda conv, norm, x: norm(conv(x)) / x.shape[2], *layers)
    dims = {axis: torch.export.Dim(f"size{axis}", min=2) for axis in axes}
    assert_trains_as_pytorch(model, noise(5, 3, 5, 7), tmp_path, batch=3, axes=dims)


class Roles(nn.Module):
    """Every name suggests another role than its tensor has."""

    def __init__(self):
        super().__init__()
        self.val_1, self.running_mean = nn.Parameter(torch.ones(4)), nn.Parameter(torch.ones(4))
        self.bias = nn.Parameter(torch.ones(4), requires_grad=False)
        self.register_buffer("weight", noise(4, 4))
        self.first, self.tied = nn.Linear(4, 4), nn.Linear(4, 4)
        self.tied.weight = self.first.weight

    def forward(self, x):
        y = self.first(F.linear(x * self.val_1, self.weight, self.bias).tanh() + self.running_mean)
        return self.tied(y) * y.detach()


def test_roles_do_not_come_from_names(tmp_path):
    torch.manual_seed(0)
    assert_trains_as_pytorch(Roles(), noise(6, 4), tmp_path)


def with_token(layer, attention, x):
    tokens = torch.cat([layer.bias.expand(len(x), 1, 4), layer(x)], 1)
    return attention(tokens, tokens, tokens)[0][:, 0]


def cases():
    torch.manual_seed(0)
    return {
        "count": Function(lambda layer, x: (y := layer(x)) - y.sum(0) / len(x), nn.Linear(4, 4)),
        "frames": Function(lambda layer, x: layer(x.view(len(x) * 2, 4)).view(len(x), -1), nn.Linear(4, 4)),
        "token": Function(with_token, nn.Linear(4, 4), nn.MultiheadAttention(4, 2, batch_first=True)),
    }


@pytest.mark.parametrize(("name", "example", "batch"), [("count", 4, 4), ("frames", 1, 8), ("token", 2, 7)])
def test_sizes_follow_the_batch(name, example, batch, tmp_path):
    model, x = cases()[name], noise(9, 2, 4)
    export(model, x[:example], tmp_path / "model.onnx")
    torch.testing.assert_close(run_in_onnx_runtime(tmp_path / "model.onnx", [x[:example]])[0], model(x[:example]))
    assert_trains_as_pytorch(model, x, tmp_path, example, batch)


LIMITED = {
    "squeezed": (lambda y: y.squeeze(), 2),
    "threshold": (lambda y: y if len(y) < 100 else -y, 0),
    "groups": (lambda y: y * (2 if len(y) % 8 == 0 else 1), 0),
    "root": (lambda y: y * len(y) ** 0.5, 0),
    "loop": (lambda y: torch.stack([row.cumsum(0) for row in y]), 0),
    "first rows": (lambda y: y - y[:8].mean(0), 0),
}


@pytest.mark.parametrize(("function", "least"), LIMITED.values(), ids=LIMITED)
def test_a_file_states_which_batches_it_takes(function, least, tmp_path):
    result = train(Function(lambda layer, x: function(layer(x)), nn.Linear(4, 4)), noise(5, 4), tmp_path, 4, 4)
    assert least_batch(tmp_path / "model.onnx") == least
    assert "batch" in result.stderr and not (tmp_path / "trained.safetensors").exists()


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return -gradient


def test_a_file_that_would_train_wrongly_says_so(tmp_path):
    model = Function(lambda layer, x: Reversed.apply(layer(x)), nn.Linear(4, 4)).eval()
    assert "Reversed has its own backward" in train(model, noise(4, 4), tmp_path, 4, 4).stderr
    assert not (tmp_path / "trained.safetensors").exists()


def test_dropout_that_is_on_in_eval_mode_drops_until_it_is_switched_off(tmp_path):
    x = torch.ones(50, 20, 2, 2)
    export(Function(lambda x: (F.dropout(x, 0.5, True), F.dropout2d(x, 0.5, True))).eval(), x, tmp_path / "model.onnx")
    for switched_off, share in ((False, 0.5), (True, 0)):
        with Session(tmp_path / "model.onnx", eval=switched_off) as session:
            for y in session.run(None, {"input_0": x.numpy()}):
                assert (y == 0).mean() == pytest.approx(share, abs=0.1 * share)


class Remembering(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.kept, self.calls = body, None, 0

    def forward(self, x):
        return self.body(self, x)


def cache(m, x):
    if m.kept is None:
        m.kept = torch.arange(4.0).sin()
    return x + m.kept


def record(m, x):
    m.kept = x.relu()
    return m.kept + 1


def first_frame(m, x):
    m.kept = x if m.kept is None else m.kept
    return x - m.kept


def recurrence(m, x):
    m.kept = x + 1 if m.kept is None else x + m.kept
    return m.kept


def warm_up(m, x):
    m.calls += 1
    return x * (m.calls > 100)


@pytest.mark.parametrize("body", [cache, record])
def test_attributes_that_do_not_change_the_next_call_are_left_out(body, tmp_path):
    model, x = Remembering(body), noise(2, 4)
    export(model, x, tmp_path / "model.onnx")
    torch.testing.assert_close(run_in_onnx_runtime(tmp_path / "model.onnx", [x])[0], model(x))


@pytest.mark.parametrize("body", [first_frame, recurrence, warm_up])
def test_a_state_in_an_attribute_is_refused(body, tmp_path):
    with pytest.raises(CaptureError, match=r"sets '(kept|calls)'.*next one differs"):
        export(Remembering(body), noise(2, 4), tmp_path / "model.onnx")


def test_a_link_is_written_through_and_permissions_stay(tmp_path):
    (tmp_path / "real.onnx").touch(0o600)
    (tmp_path / "link.onnx").symlink_to("real.onnx")
    export(nn.ReLU(), noise(2), tmp_path / "link.onnx")
    assert (tmp_path / "link.onnx").is_symlink() and (tmp_path / "real.onnx").stat().st_mode & 0o777 == 0o600
    onnx.checker.check_model(tmp_path / "real.onnx")
