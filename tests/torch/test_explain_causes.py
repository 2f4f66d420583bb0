"""Each cause is named where it is present, with its cost, and not once its fix is applied."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from lowtide.torch import explain

MIB = 2**20
X = torch.empty(4096, 64, device="meta")  # 1 MiB, as is each layer's output


def chain(depth=8):
    return nn.Sequential(*(layer for _ in range(depth) for layer in (nn.Linear(64, 64), nn.Tanh())))


def causes(*args, **options):
    """The causes that explain finds, apart from the ordinary one of saved activations."""
    return {cause.name: cause for cause in explain(*args, **options).causes if cause.name != "saved_activations"}


def test_saved_activations_are_named_unless_a_mistake_accounts_for_them():
    (cause,) = explain(chain(), X, optimizer=torch.optim.Adam).causes
    assert (cause.name, cause.bytes) == ("saved_activations", 7 * MIB) and "checkpoint" in cause.fix
    assert "no_grad" in explain(chain(), X).causes[0].fix
    assert [cause.name for cause in explain(chain().eval(), X).causes] == ["eval_with_grad"]


def test_ordinary_runs_have_no_other_cause():
    assert not causes(chain(), X, optimizer=torch.optim.Adam)
    assert not causes(chain(), X, optimizer=torch.optim.Adam, autocast=True)
    assert not causes(chain().eval(), X, optimizer=torch.optim.Adam)
    assert not causes(chain().eval(), X, grad=False)
    assert not causes(chain(), X)


def test_eval_mode_with_gradients_on():
    module = chain().eval()
    saving = explain(module, X).peak_bytes - explain(module, X, grad=False).peak_bytes
    assert causes(module, X)["eval_with_grad"].bytes == saving == 7 * MIB


def test_teacher_in_eval_mode_with_gradients_on():
    student, teacher = chain(2), chain().eval()

    def step(x):
        target = teacher(x)
        (student(x) - target.detach()).sum().backward()

    cause = causes(step, X)["eval_with_grad"]
    assert cause.title.startswith("teacher ") and cause.bytes == 8 * MIB


def test_faster_rcnn_in_eval_mode_takes_gigabytes():
    detection = pytest.importorskip("torchvision.models.detection")
    with torch.device("meta"):
        detector = detection.fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None).eval()
    report = explain(detector, [torch.empty(3, 800, 1216, device="meta")])
    assert report.stopped.layer == "rpn"
    assert report.causes[0].name == "eval_with_grad" and report.causes[0].bytes > 2**30


class InPieces(nn.Module):
    def __init__(self, call):
        super().__init__()
        self.body, self.call = chain(), call

    def forward(self, x):
        return sum(self.call(self.body, piece).sum() for piece in x.chunk(8))


def test_loop_whose_calls_keep_their_activations():
    plain = InPieces(lambda body, piece: body(piece))
    cause = causes(plain, X, optimizer=torch.optim.SGD)["loop"]
    assert cause.bytes == pytest.approx(7 * MIB, rel=0.02)
    assert "body 8 times" in cause.title and "test_explain_causes.py:" in cause.detail
    assert "loop" not in causes(plain, X, grad=False)
    fixed = InPieces(lambda body, piece: checkpoint(body, piece, use_reentrant=False))
    assert "loop" not in causes(fixed, X, optimizer=torch.optim.SGD)


def test_loop_over_different_layers_is_no_cause():
    layers, shared = chain(), nn.Tanh()

    def forward(x):
        for layer in layers:
            x = shared(layer(x))
        return x

    assert not causes(forward, X)


@pytest.mark.parametrize(
    ("backward", "detach", "expected"),
    [
        ({"retain_graph": True}, False, "retain_graph"),
        (None, False, "kept_graph"),
        ({}, False, None),
        (None, True, None),
    ],
)
def test_last_steps_graph_is_held(backward, detach, expected):
    module, losses = chain(), []

    def step(x):
        loss = module(x).sum()
        if backward is not None:
            loss.backward(**backward)
        losses.append(loss.detach() if detach else loss)

    found = causes(step, X)
    assert list(found) == ([expected] if expected else [])
    assert not expected or 8 * MIB <= found[expected].bytes <= 16 * MIB


def test_retained_graph_that_is_used_again_is_no_cause():
    module = chain()

    def step(x):
        y = module(x)
        y.sum().backward(retain_graph=True)
        y.mean().backward()

    assert not causes(step, X)


def test_outputs_kept_from_step_to_step():
    module, outputs = chain(), []
    assert causes(lambda x: outputs.append(module(x)), X, grad=False)["kept_tensors"].bytes == MIB


def test_one_output_dwarfs_the_rest():
    module = nn.Sequential(chain(2), nn.Linear(64, 4096), nn.ReLU(inplace=True), nn.Linear(4096, 64))
    cause = causes(module, X, grad=False)["large_output"]
    assert cause.bytes == 64 * MIB and "of 1 dwarfs" in cause.title


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="only oneDNN avoids im2col")
def test_workspace_makes_inference_take_more_than_training():
    conv, clip = nn.Conv3d(8, 8, 3, padding=1), torch.empty(1, 8, 32, 64, 64, device="meta")
    inference, training = explain(conv, clip, grad=False), explain(conv, clip.repeat(2, 1, 1, 1, 1), loss=torch.sum)
    (cause,) = inference.causes
    assert cause.name == "large_workspace" and cause.bytes == 27 * 4 * MIB and "more than training" in cause.detail
    assert inference.peak_bytes + inference.workspace_bytes > training.peak_bytes + training.workspace_bytes
    assert "im2col" not in str(training.causes)


def test_autocast_costs_more_where_weights_dominate():
    module, x = nn.Sequential(*(nn.Linear(512, 512, bias=False) for _ in range(4))), torch.rand(1, 512)
    cause = causes(module, x, grad=False, autocast=True)["fp32_weights"]
    assert cause.bytes == 6 * MIB and "costs 50% more" in cause.detail
    assert not causes(module, x, grad=False)
    state = causes(module, x, optimizer=torch.optim.Adam, autocast=True)["fp32_optimizer_state"]
    assert state.bytes == pytest.approx(8 * MIB, abs=100)
    assert not causes(module.bfloat16(), x.bfloat16(), optimizer=torch.optim.Adam)


def test_operators_that_stay_in_float32():
    module = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(64, 64), nn.LayerNorm(64))))
    cause = causes(module, X, loss=torch.sum, autocast=True, device="cuda")["fp32_operators"]
    assert cause.bytes >= 4 * MIB and "layer_norm" in cause.detail
    assert not causes(chain(), X, loss=torch.sum, autocast=True, device="cuda")


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="only oneDNN avoids im2col")
def test_convolution_falls_back_to_im2col():
    conv, x = nn.Conv2d(16, 16, 5, padding=2), torch.empty(8, 16, 64, 64, device="meta")
    assert not causes(conv, x, grad=False)
    found = causes(conv, x, grad=False, autocast=torch.float16)
    if torch.ops.mkldnn._is_mkldnn_fp16_supported():
        assert "im2col_fallback" not in found
    else:
        assert found["im2col_fallback"].bytes == 25 * MIB
