"""Each cause is named where it is present, with what its remedies really save, and not once its fix is applied."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from lowtide.torch import explain, wrap

MIB = 2**20
X = torch.empty(4096, 64, device="meta")  # 1 MiB, as is each layer's output


def chain(depth=8):
    return nn.Sequential(*(layer for _ in range(depth) for layer in (nn.Linear(64, 64), nn.Tanh())))


def causes(*args, **options):
    """The causes that explain finds, apart from the ordinary one of saved activations."""
    return {cause.name: cause for cause in explain(*args, **options).causes if cause.name != "saved_activations"}


def saving(before, after):
    return before.needed_bytes - after.needed_bytes


def remedies(cause):
    return {remedy.name: remedy for remedy in cause.remedies}


def test_saved_activations_are_named_unless_a_mistake_accounts_for_them():
    (cause,) = explain(chain(), X, optimizer=torch.optim.Adam).causes
    assert (
        cause.name == "saved_activations"
        and "7.00 MiB" in cause.detail
        and cause.bytes == cause.remedies[0].saved_bytes
    )
    assert "no_grad" in explain(chain(), X).causes[0].fix
    assert [cause.name for cause in explain(chain().eval(), X).causes] == ["eval_with_grad"]


class Checkpointed(nn.Sequential):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False, preserve_rng_state=False)


def test_each_remedy_for_saved_activations_saves_what_it_says():
    module, adam = nn.Sequential(*(chain(4) for _ in range(4))), torch.optim.Adam
    report = explain(module, X, optimizer=adam, loss=torch.sum)
    found = remedies(report.causes[0])
    assert list(found) == ["wrap", "checkpoint", "batch"] and found["checkpoint"].layers == ("0", "1", "2", "3")
    fixed = nn.Sequential(*(Checkpointed(*part) for part in module))
    assert found["checkpoint"].saved_bytes == saving(report, explain(fixed, X, optimizer=adam, loss=torch.sum))
    wrapped = explain(wrap(module, "min"), X, optimizer=adam, loss=torch.sum)
    assert found["wrap"].saved_bytes == saving(report, wrapped)
    optimizer = adam(module.parameters())

    def accumulate(x):
        for _ in range(2):
            (y := module(x)).sum().backward()
            del y
        optimizer.step()
        optimizer.zero_grad()

    assert found["batch"].saved_bytes == saving(report, explain(accumulate, X[:2048].clone()))


def test_a_layer_that_changes_its_input_is_not_to_be_checkpointed():
    module = nn.Sequential(
        nn.Linear(64, 64), *(nn.Sequential(nn.ReLU(True), *chain(4), nn.Linear(64, 64)) for _ in range(4))
    )
    assert "checkpoint" not in remedies(explain(module, X, loss=torch.sum).causes[0])


def test_ordinary_runs_have_no_other_cause():
    assert not causes(chain(), X, optimizer=torch.optim.Adam)
    assert not causes(chain(), X, optimizer=torch.optim.Adam, autocast=True)
    assert not causes(chain().eval(), X, optimizer=torch.optim.Adam)
    assert not causes(chain().eval(), X, grad=False)
    assert not causes(chain(), X)


def test_eval_mode_with_gradients_on():
    module = chain().eval()
    saved = saving(explain(module, X), explain(module, X, grad=False))
    assert causes(module, X)["eval_with_grad"].bytes == saved == 7 * MIB


def test_teacher_in_eval_mode_with_gradients_on():
    student, teacher = chain(2), chain().eval()

    def step(x, grad=True):
        with torch.set_grad_enabled(grad):
            target = teacher(x)
        (student(x) - target.detach()).sum().backward()

    cause = causes(step, X)["eval_with_grad"]
    assert (
        cause.title.startswith("teacher ")
        and cause.bytes == saving(explain(step, X), explain(step, X, False)) > 6 * MIB
    )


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
    assert "body 8 times" in cause.title and "test_explain_causes.py:" in cause.detail
    assert "loop" not in causes(plain, X, grad=False)
    fixed = InPieces(lambda body, piece: checkpoint(body, piece, use_reentrant=False))
    assert "loop" not in causes(fixed, X, optimizer=torch.optim.SGD)
    saved = saving(*(explain(module, X, optimizer=torch.optim.SGD) for module in (plain, fixed)))
    assert cause.bytes == pytest.approx(saved, rel=0.02) and saved > 6 * MIB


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

    def step(x, backward=backward, detach=detach):
        loss = module(x).sum()
        if backward is not None:
            loss.backward(**backward)
        losses.append(loss.detach() if detach else loss)

    found = causes(step, X)
    assert list(found) == ([expected] if expected else [])
    fixed = explain(step, X, *(({}, False) if backward else (None, True)))
    assert not expected or found[expected].bytes == pytest.approx(saving(explain(step, X), fixed), abs=64)


def test_retained_graph_that_is_used_again_is_no_cause():
    module = chain()

    def step(x):
        y = module(x)
        y.sum().backward(retain_graph=True)
        y.mean().backward()

    assert not causes(step, X)


def test_retaining_that_a_later_pass_needs_is_no_cause():
    generator, critic = chain(2), chain()

    def step(x):
        fake = generator(x)
        (first := critic(fake).sum()).backward(retain_graph=True)
        (first.detach() + critic(fake).sum()).backward()

    assert not causes(step, X)


def test_retaining_that_hardly_raises_the_peak_is_no_cause():
    module = chain(64)
    assert not causes(lambda x: module(x).sum().backward(retain_graph=True), X)


def test_outputs_kept_from_step_to_step():
    module, outputs = chain(), []
    assert causes(lambda x: outputs.append(module(x)), X, grad=False)["kept_tensors"].bytes == MIB


def test_one_output_dwarfs_the_rest():
    module = nn.Sequential(chain(2), nn.Linear(64, 4096), nn.ReLU(inplace=True), nn.Linear(4096, 64))
    cause = causes(module, X, grad=False)["large_output"]
    assert "of 1 dwarfs" in cause.title and "takes 64.0 MiB" in cause.detail
    assert 56 * MIB < cause.bytes < 66 * MIB and remedies(cause)["batch"].saved_bytes == 33 * MIB


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="only oneDNN avoids im2col")
def test_workspace_makes_inference_take_more_than_training():
    conv, clip = nn.Conv3d(8, 8, 3, padding=1), torch.empty(1, 8, 32, 64, 64, device="meta")
    inference, training = explain(conv, clip, grad=False), explain(conv, clip.repeat(2, 1, 1, 1, 1), loss=torch.sum)
    (cause,) = inference.causes
    assert cause.name == "large_workspace" and "108 MiB" in cause.detail and "more than training" in cause.detail
    found, tile = remedies(cause), clip[:, :, :, :32].clone()
    assert found["batch"].saved_bytes == saving(inference, explain(conv, clip.repeat(2, 1, 1, 1, 1), grad=False))
    assert found["tiles"].saved_bytes == saving(inference, explain(conv, tile, grad=False))
    assert inference.peak_bytes + inference.workspace_bytes > training.peak_bytes + training.workspace_bytes
    assert "im2col" not in str(training.causes)


def test_autocast_costs_more_where_weights_dominate():
    module, x = nn.Sequential(*(nn.Linear(512, 512, bias=False) for _ in range(4))), torch.rand(1, 512)
    cause = causes(module, x, grad=False, autocast=True)["fp32_weights"]
    assert cause.bytes == pytest.approx(4 * MIB, rel=0.01) and "costs 50% more" in cause.detail
    assert not causes(module, x, grad=False)
    state = causes(module, x, optimizer=torch.optim.Adam, autocast=True)["fp32_optimizer_state"]
    adam, sgd = (explain(module, x, optimizer=each, autocast=True) for each in (torch.optim.Adam, torch.optim.SGD))
    assert state.bytes == saving(adam, sgd) > 8 * MIB
    assert not causes(module.bfloat16(), x.bfloat16(), optimizer=torch.optim.Adam)


def test_operators_that_stay_in_float32():
    module = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(64, 64), nn.LayerNorm(64))))
    cause = causes(module, X, loss=torch.sum, autocast=True, device="cuda")["fp32_operators"]
    assert cause.bytes >= 2 * MIB and "layer_norm" in cause.detail
    assert not causes(chain(), X, loss=torch.sum, autocast=True, device="cuda")


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="only oneDNN avoids im2col")
def test_convolution_falls_back_to_im2col():
    conv, x = nn.Conv2d(16, 16, 5, padding=2), torch.empty(8, 16, 64, 64, device="meta")
    assert not causes(conv, x, grad=False)
    found = causes(conv, x, grad=False, autocast=torch.float16)
    if torch.ops.mkldnn._is_mkldnn_fp16_supported():
        assert "im2col_fallback" not in found
    else:
        saved = saving(*(explain(conv, x, grad=False, autocast=dtype) for dtype in (torch.float16, False)))
        assert found["im2col_fallback"].bytes == saved > 20 * MIB
