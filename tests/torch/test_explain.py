"""explain's figures, against real runs on the CPU and against what is known of CUDA."""

import copy
import dataclasses
import json
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.utils.checkpoint import checkpoint

from bench.torch_memory import measure, two_steps
from lowtide.errors import UsageError
from lowtide.torch import explain
from lowtide.torch.explain import cuda, extrapolate, variants

MIB = 2**20
SCALARS = 4096  # Python numbers become tiny tensors in a real run
RNG_STATES = 2 * torch.get_rng_state().nbytes  # each checkpoint keeps one


class Block(nn.Module):
    def __init__(self, checkpointing=None):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(True), nn.Dropout(0.1))
        self.checkpointing = checkpointing

    def forward(self, x):
        if self.checkpointing is None:
            return x + self.body(x)
        return x + checkpoint(self.body, x, use_reentrant=self.checkpointing)


def residual(checkpointing=None):
    blocks = (Block(checkpointing) for _ in range(2))
    return nn.Sequential(nn.Conv2d(3, 8, 3), *blocks, nn.MaxPool2d(2), nn.Upsample(scale_factor=2), nn.GroupNorm(2, 8))


class Looping(nn.Module):
    def __init__(self):
        super().__init__()
        self.each, self.all = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Tanh()), nn.Conv2d(8, 4, 3)

    def forward(self, x):
        return self.all(torch.cat([self.each(sample[None]) for sample in x]))


class Views(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(32, 32), nn.Linear(32, 32)
        self.second.weight = self.first.weight

    def forward(self, x):
        a, b = self.first(x).chunk(2, 1)
        y = torch.empty(0)
        torch.mul(x.detach(), 2, out=y)
        return self.second(a.transpose(0, 1).contiguous()).max(0).values, b.flatten(1)[:, ::2] * y.mean()


def attention():
    return nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)


IMAGES = (4, 3, 32, 32)
NETWORKS = {
    "residual": (residual, IMAGES),
    "channels last": (lambda: residual().to(memory_format=torch.channels_last), IMAGES),
    "checkpoints": (partial(residual, False), IMAGES),
    "reentrant checkpoints": (partial(residual, True), IMAGES),
    "loop": (Looping, IMAGES),
    "views and tied weights": (Views, (8, 64, 32)),
    "attention": (attention, (4, 64, 32)),
}


def state_of(module, *inputs):
    return [*module.parameters(), *module.buffers(), *inputs]


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize("mode", ["inference", "training", "autocast"])
@pytest.mark.parametrize("name", NETWORKS)
def test_peak_is_that_of_a_real_run(name, mode):
    make, shape = NETWORKS[name]
    module, x = make().train(mode != "inference"), torch.rand(shape)
    options = {"optimizer": torch.optim.Adam if module.training else None}
    options["autocast"] = torch.bfloat16 if mode == "autocast" else None
    report = explain(module, x, grad=module.training, **options)
    real = measure(lambda: two_steps(module, [x], **options), state_of(module, x))
    assert report.peak_bytes == pytest.approx(real.live_bytes, abs=SCALARS + RNG_STATES * ("checkpoints" in name))
    assert sum(report.kinds.values()) == report.peak_bytes
    assert sum(sum(layer.kinds.values()) for layer in report.layers) == report.peak_bytes


@pytest.mark.parametrize(
    "optimizer",
    [
        partial(torch.optim.SGD, momentum=0.9),
        partial(torch.optim.Adam, foreach=True),
        partial(torch.optim.AdamW, fused=True, amsgrad=True),
        torch.optim.RMSprop,
    ],
)
def test_optimisers_state_and_temporaries(optimizer):
    module, x = nn.Sequential(nn.Linear(128, 128), nn.Linear(128, 128)), torch.rand(2, 128)
    report = explain(module, x, optimizer=optimizer)
    real = measure(lambda: two_steps(module, [x], optimizer), state_of(module, x))
    assert report.peak_bytes == pytest.approx(real.live_bytes, abs=SCALARS)


@pytest.mark.parametrize(("features", "hidden"), [(32, 64), (100, 24)])
def test_lstm_keeps_its_reserve(features, hidden):
    module, x = nn.LSTM(features, hidden, 2), torch.rand(20, 4, features)
    assert explain(module, x).peak_bytes == measure(lambda: module(x), state_of(module, x)).live_bytes


@pytest.mark.parametrize("make", [nn.TransformerEncoderLayer, nn.TransformerDecoderLayer])
def test_fused_transformer_inference_is_not_really_run(make):
    layer, x = make(32, 4, 64, batch_first=True).eval(), torch.empty(2**30, 64, 32, device="meta")
    report = explain(layer, *[x] * (1 + (make is nn.TransformerDecoderLayer)), grad=False)
    assert not report.stopped and report.end_bytes - report.start_bytes == x.nbytes


def test_split_and_place_of_the_peak():
    module = nn.Sequential(nn.Linear(64, 4096, bias=False), nn.ReLU(), nn.Linear(4096, 1, bias=False))
    report = explain(module, torch.rand(256, 64), optimizer=torch.optim.Adam)
    weights, hidden = 4 * 65 * 4096, 4 * 256 * 4096
    assert dataclasses.astuple(report.peak) == (2, "backward", "1", "threshold_backward")
    assert report.kinds == pytest.approx(
        {
            "weights": weights,
            "gradients": 4 * 4096,
            "optimizer_state": 2 * weights,
            "saved_activations": hidden,
            "temporaries": 2 * hidden,
            "inputs": 4 * 256 * 64,
            "wrapped": 0,
        },
        abs=SCALARS,
    )
    layers = {layer.name: layer for layer in report.layers}
    assert layers["0"].kinds["optimizer_state"] == 2 * 4 * 64 * 4096 + 4
    assert layers["1"].kinds["saved_activations"] == layers["1"].output_bytes == hidden


def test_step_function_matches_its_real_run():
    module, x, y = residual(), torch.rand(IMAGES), torch.randint(8, (4, 30, 30))
    optimizer = torch.optim.AdamW(module.parameters())

    def step(x, y):
        optimizer.zero_grad()
        for half in (slice(2), slice(2, None)):
            loss = F.cross_entropy(module(x[half]), y[half])
            loss.backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        optimizer.step()
        return f"{loss:.3f} {loss.item()}"

    reports = explain(module, x, y, step=step), explain(step, x, y), explain(lambda: step(x, y))
    real = measure(lambda: (step(x, y), step(x, y)), state_of(module, x, y))
    assert [report.peak_bytes for report in reports] == [pytest.approx(real.live_bytes, abs=SCALARS)] * 3


EXTRAS = {
    "accuracy": lambda module, y: (y.argmax(1) == 0).sum().item() / len(y),
    "count": lambda module, y: int((y > 0).sum()),
    "best weights": lambda module, y: copy.deepcopy(module.state_dict()),
    "copy of the module": lambda module, y: copy.deepcopy(module),
    "mixup": lambda module, y: y * torch.distributions.Beta(1.0, 1.0).sample(),
    "latent sample": lambda module, y: torch.distributions.Normal(y, y.exp()).rsample(),
}


@pytest.mark.parametrize("name", EXTRAS)
def test_what_steps_commonly_do_besides(name):
    module, x = nn.Linear(128, 128), torch.rand(64, 128)

    def step(x):
        y = module(x)
        y.sum().backward()
        return EXTRAS[name](module, y.detach())

    report = explain(step, x)
    real = measure(lambda: [step(x) is None for _ in range(2)], state_of(module, x))
    assert not report.stopped and report.peak_bytes == pytest.approx(real.live_bytes, abs=SCALARS)
    assert bool(report.assumed) == (name in ("accuracy", "count"))


def test_assumed_numbers_are_named_beside_the_peak():
    step = lambda x: x.repeat(9) if x.mean().item() > 2 else x  # noqa: E731
    report = explain(step, torch.rand(100))
    assert report.assumed == [f"test_explain.py:{step.__code__.co_firstlineno}"]
    assert report.assumed[0] in str(report).partition("At the peak")[0]


def test_optimiser_that_steps_in_a_gradient_hook():
    module, x = nn.Sequential(*(nn.Linear(128, 128, bias=False) for _ in range(4))), torch.rand(2, 128)
    optimizers = {weight: torch.optim.SGD([weight], momentum=0.9) for weight in module.parameters()}
    for weight in optimizers:
        weight.register_post_accumulate_grad_hook(lambda w: optimizers[w].step() or optimizers[w].zero_grad())
    step = lambda: module(x).sum().backward()  # noqa: E731
    predicted = explain(step).peak_bytes
    assert not any(optimizer.state for optimizer in optimizers.values())
    assert predicted == pytest.approx(measure(lambda: (step(), step()), state_of(module, x)).live_bytes, abs=SCALARS)


def test_a_steps_device_is_that_of_the_weights_it_reaches():
    module = nn.Linear(4, 4, bias=False)
    with FakeTensorMode():
        module.weight = nn.Parameter(torch.empty(4, 4, device="cuda"), requires_grad=False)
    report = explain(lambda x: module(x.cuda()), torch.rand(2, 4))
    assert report.device == "cuda" and report.kinds["weights"] == 512


def test_step_may_take_the_module_and_use_inference_mode():
    module, x = residual().eval(), torch.rand(IMAGES)
    step = torch.inference_mode()(lambda model, x: model(x[:]))
    assert explain(module, x, step=step).peak_bytes == explain(module, x, grad=False).peak_bytes


def test_defaults_follow_the_callers_modes():
    module, x = residual(), torch.rand(IMAGES)
    with torch.inference_mode(), torch.autocast("cpu"):
        ambient = explain(module, x)
        assert torch.is_autocast_enabled("cpu") and torch.is_inference_mode_enabled()
    assert ambient.peak_bytes == explain(module, x, grad=False, autocast=True).peak_bytes
    assert ambient.peak_bytes < explain(module, x, autocast=True).peak_bytes


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(16, 16)

    def forward(self, batch, *, extra, step=1):
        return {"out": [self.linear(batch["a"]) + extra[0], extra[1].repeat(step, 1)]}


def test_inputs_may_be_real_meta_or_fake_and_nested():
    def peak(module, make):
        x = make(100, 16)
        return explain(module, {"a": x}, extra=[x[:1], make(100, 16)], kwargs={"step": 3}, grad=False).peak_bytes

    with torch.device("meta"):
        on_meta = Nested()
    fake = lambda *shape: FakeTensorMode().from_tensor(torch.rand(shape))  # noqa: E731
    expected = 4 * (17 * 16 + (2 + 1 + 3) * 1600)
    assert peak(Nested(), torch.rand) == peak(on_meta, partial(torch.empty, device="meta")) == expected
    assert peak(Nested(), fake) == expected


def test_known_counters_and_lengths_may_steer_the_code():
    class Trimming(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(4, momentum=None)

        def forward(self, x, lengths):
            assert (lengths > 0).all() and lengths.tolist() == [10, 30]
            return self.norm(x[..., : lengths.max()])

    report = explain(Trimming(), torch.rand(2, 4, 100), torch.tensor([10, 30]))
    assert not report.stopped
    assert {layer.name: layer.output_bytes for layer in report.layers}["norm"] == 4 * 2 * 4 * 30


@pytest.mark.parametrize(
    "use",
    [lambda y: y[y > 0], lambda y: y if y.sum() > 0 else -y, lambda y: y.argmax().item(), lambda y: int((y > 0).sum())],
)
def test_data_dependent_code_is_reported_up_to_there(use):
    class Picky(nn.Module):
        def forward(self, y):
            try:
                return use(y)
            except Exception:
                return y

    report = explain(nn.Sequential(nn.Linear(4, 1000), Picky()), torch.rand(100, 4), grad=False)
    assert report.stopped.layer == "1" and report.stopped.source.startswith("test_explain.py:")
    assert report.peak_bytes > 400_000
    assert "Needs at least" in str(report) and "depends on the data" in " ".join(str(report).split())
    with pytest.raises(UsageError, match="not known"):
        report.largest_batch("1G")


def test_workspace_estimate_is_near_a_real_runs():
    for module, shape in ((nn.Conv3d(4, 8, 3), (1, 4, 8, 32, 32)), (nn.Conv2d(32, 16, 3), (2, 32, 48, 48))):
        x = torch.rand(shape)
        report = explain(module, x, grad=False)
        real = measure(partial(two_steps, module, [x]), state_of(module, x))
        assert report.workspace_bytes == pytest.approx(real.allocated_bytes - real.live_bytes, rel=0.25)


def deformable(x, offsets, weight):
    return pytest.importorskip("torchvision.ops").deform_conv2d(x, offsets, weight, stride=2, padding=1)


def ctc(scores, lengths=(30, 12)):
    steps = torch.tensor([200, 200]) if torch.is_tensor(lengths) else (200, 200)
    return F.ctc_loss(scores.log_softmax(2), torch.ones(2, 40).long(), steps, lengths)


PLANES = (2, 16, 32, 32)
KERNELS = {
    "deformable convolution": (deformable, (34, 4, 16, 16), (34, 18, 8, 8), (8, 4, 3, 3)),
    "ctc": (ctc, (200, 2, 10)),
    "ctc with lengths in a tensor": (partial(ctc, lengths=torch.tensor([30, 12])), (200, 2, 10)),
    "margin loss": (lambda x: F.multi_margin_loss(x, torch.zeros(512).long()), (512, 64)),
    "softmax of a transpose": (lambda x: x.mT.softmax(1), PLANES),
    "channels-last layer norm": (lambda x: F.layer_norm(x.permute(0, 2, 3, 1), (16,)), PLANES),
    "upsampling": (partial(F.interpolate, scale_factor=2, mode="bilinear"), PLANES),
    "fold": (lambda x: F.fold(F.unfold(x, 3), (32, 32), 3), PLANES),
    "product with a mask": (lambda x: x * (x > 0), PLANES),
    "shifted windows": (lambda x: x.roll((1, 1), (2, 3)), PLANES),
    "logits' loss": (lambda x: F.binary_cross_entropy_with_logits(x, x.detach()), PLANES),
}


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("name", KERNELS)
def test_need_includes_what_kernels_allocate_inside(name, grad):
    function, *shapes = KERNELS[name]
    inputs = [torch.rand(shape, requires_grad=grad) for shape in shapes]

    def step(*inputs):
        y = function(*inputs)
        if grad:
            torch.autograd.grad(y.sum(), inputs)

    report = explain(step, *inputs)
    assert report.needed_bytes == report.peak_bytes + report.workspace_bytes
    real = measure(lambda: step(*inputs), []).allocated_bytes
    assert report.needed_bytes - report.start_bytes == pytest.approx(real, rel=0.1)
    assert not explain(step, *inputs, device="cuda").stopped


def test_ctc_loss_of_unknown_lengths_takes_the_longest():
    lengths = torch.empty(2, dtype=torch.int64, device="meta")
    assert explain(ctc, torch.rand(200, 2, 10), lengths).peak_bytes > 4 * 2 * 200 * 81


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="only oneDNN avoids im2col")
def test_the_need_leads_and_decides_what_fits():
    conv, clip = nn.Conv3d(8, 8, 3, padding=1), torch.empty(1, 8, 32, 64, 64, device="meta")
    report = explain(conv, clip, grad=False, budget="64M")
    assert report.peak_bytes < 64 * MIB < report.needed_bytes and report.fits is False
    first, second = str(report).splitlines()[3:5]
    assert first.split()[:3] == ["Needs", "116", "MiB"] and "does not fit" in second
    batch = report.largest_batch("64M")  # one clip does not fit, but several do
    fits = [
        explain(conv, clip.expand(n, -1, -1, -1, -1).clone(), grad=False, budget="64M").fits for n in (batch, batch + 1)
    ]
    assert batch > 1 and fits == [True, False]


def test_comparisons_are_the_other_predictions():
    module, x, adam = residual(), torch.rand(IMAGES), torch.optim.Adam
    report = explain(module, x, optimizer=adam, budget="40M")
    module.eval()  # comparisons are computed later, but for the module as it was
    compared = {comparison.name: comparison.peak_bytes for comparison in report.comparisons}
    module.train()
    assert compared["no_grad"] == explain(module, x, grad=False).peak_bytes
    assert compared["autocast"] == explain(module, x, optimizer=adam, autocast=True).peak_bytes
    assert compared["batch"] == explain(module, x[:2].clone(), optimizer=adam).peak_bytes
    batch = report.largest_batch("40M")
    fits, too_large = (explain(module, torch.rand(n, *IMAGES[1:]), optimizer=adam) for n in (batch, batch + 1))
    assert compared["largest_batch"] == fits.peak_bytes and fits.needed_bytes <= 40 * MIB < too_large.needed_bytes
    assert report.largest_batch(1000) == 0


def test_wrap_is_compared_at_its_smallest_budget(monkeypatch):
    module = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 1, 3))
    report = explain(module, torch.empty(1, 3, 1024, 1024, device="meta"), grad=False)
    (wrapped,) = (comparison for comparison in report.comparisons if comparison.name == "wrap")
    assert report.start_bytes + 4 * 1020**2 < wrapped.peak_bytes < report.peak_bytes / 4
    monkeypatch.setattr(variants, "_LONGEST_CAPTURE", 2)
    report = explain(module, torch.empty(1, 3, 1024, 1024, device="meta"), grad=False)
    assert "wrapped_peak()" in str(report) and report.wrapped_peak() == wrapped.peak_bytes


@pytest.mark.parametrize("optimizer", [None, torch.optim.Adam])
def test_a_loop_over_many_samples_is_extrapolated(optimizer, monkeypatch):
    run = partial(explain, Looping(), torch.rand(40, 3, 32, 32), optimizer=optimizer, grad=optimizer is not None)
    exact = run()
    monkeypatch.setattr(extrapolate, "LONGEST_DRY_RUN", 100)
    assert run().to_dict()["extrapolated"] and not exact._trace.extrapolated
    assert run().kinds == pytest.approx(exact.kinds, abs=exact.peak_bytes / 200)


def test_report_has_all_three_forms():
    name = "<script>alert(1)</script>"
    module = nn.Sequential()
    module.add_module(name, nn.Linear(8, 8))
    report = explain(module, torch.rand(4, 8), step=lambda model, x: model(x).sum().backward())
    assert max(map(len, str(report).splitlines())) <= 100 and name in str(report)
    assert json.loads(report.to_json())["peak_bytes"] == report.peak_bytes
    assert name not in report.to_html()
    assert all("Workspace: scratch" in form for form in (report.to_html(), report.to_text(full=True)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "mps"}, "devices"),
        ({"autocast": torch.float64}, "autocast"),
        ({"optimizer": "adam"}, "optimiser or its class"),
        ({"optimizer": torch.optim.SGD, "grad": False}, "needs gradients"),
        ({"step": 3}, "kwargs="),
        ({"step": lambda a, b, c: None}, "takes the inputs"),
        ({"step": print, "optimizer": torch.optim.SGD}, "its own optimiser"),
        ({"budget": "min"}, "a size"),
    ],
)
def test_wrong_usage(options, message):
    with pytest.raises(UsageError, match=message):
        explain(nn.Linear(2, 2), torch.rand(1, 2), **options)


def test_lazy_modules_are_refused():
    with pytest.raises(UsageError, match="call it once"):
        explain(nn.LazyLinear(2), torch.rand(1, 2))


def test_cuda_conv3d_as_memory_allocated_reports_it():
    conv = nn.Conv3d(3, 16, (3, 5, 5), padding=(4, 2, 2), dilation=(4, 1, 1))
    report = explain(conv, torch.empty(1, 3, 150, 128, 128), device="cuda")
    assert [round(size / MIB, 2) for size in (report.start_bytes, report.end_bytes)] == [28.14, 178.14]
    assert report.kinds["weights"] == 14848 + 512
    # Segments of 2, 30 and 150 MiB, and one for the workspace.
    assert report.peak_bytes + report.workspace_bytes + report.cache_bytes == (2 + 30 + 150 + 180) * MIB


def test_cuda_layers_that_make_tensors_on_their_inputs_device():
    assert explain(nn.EmbeddingBag(100, 8), torch.randint(100, (4, 5)), device="cuda").peak_bytes > 3200
    attention, x = nn.MultiheadAttention(8, 2, add_zero_attn=True), torch.empty(5, 1, 8)
    assert not explain(attention, x, x, x, device="cuda").stopped


def test_cuda_policies_cover_pytorchs_list():
    registered = {name for name, _ in cuda.autocast_overloads()}
    assert registered - {"binary_cross_entropy", "_cudnn_rnn"} <= set(cuda.POLICIES)


def test_cuda_autocast_follows_cudas_rules():
    linear = nn.Linear(8, 8)

    def step(x):
        with torch.autocast("cuda"):
            y = linear(x.cuda())
            assert y.device == torch.device("cuda:0") and y.to("cuda:0") is y
            assert torch.ones(1, device=y.device).is_cuda and not y.cpu().is_cuda
            lower = (y, x @ x.T, y.relu(), F.avg_pool3d(y[None, None], 1), torch.addcmul(y, y, y))
            wide = (y.softmax(1), y.sum(), y**2, F.layer_norm(y, [8]), y.norm(), torch.addcmul(y, y, x), y + x)
            wide += (F.cross_entropy(y, torch.tensor([0] * 4, device="cuda")),)
        assert [t.dtype for t in lower] == [torch.float16] * len(lower)
        assert [t.dtype for t in wide] == [torch.float32] * len(wide)
        assert linear(x).dtype is torch.float32

    assert not explain(step, torch.rand(4, 8), device="cuda").stopped
    assert not torch.is_autocast_enabled("cuda") and linear(torch.rand(8)).dtype is torch.float32


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_autocast_casts_a_weight_once_and_keeps_the_copy(device):
    linear = nn.Linear(512, 512, bias=False)
    report = explain(nn.Sequential(linear, linear, linear), torch.rand(1, 512), autocast=True, device=device)
    assert report.peak_bytes == pytest.approx(1.5 * MIB, abs=4 * SCALARS)


def test_cuda_kernels_save_less():
    def saved(function, shape, device):
        return explain(function, torch.rand(shape, requires_grad=True), device=device).kinds["saved_activations"]

    assert [saved(nn.Dropout(), (1024,), device) for device in ("cpu", "cuda")] == [4096, 1024]
    attend = lambda q: F.scaled_dot_product_attention(q, q, q, dropout_p=0.1)  # noqa: E731
    assert saved(attend, (1, 2, 512, 8), "cuda") < 4 * 512 * 512 < saved(attend, (1, 2, 512, 8), "cpu")


def test_cuda_checkpoint_may_make_tensors_on_its_inputs_device():
    def step(x):
        checkpoint(lambda x: (x * torch.rand(8, device=x.device)).exp(), x, use_reentrant=False).sum().backward()

    assert explain(step, torch.rand(8, requires_grad=True), device="cuda").peak.phase == "backward"


def test_cuda_optimisers_update_all_weights_at_once():
    module, x = nn.Sequential(*(nn.Linear(512, 512, bias=False) for _ in range(4))), torch.rand(1, 512)

    def peak(**options):
        return explain(module, x, optimizer=partial(torch.optim.Adam, **options), device="cuda").peak_bytes // MIB

    assert (peak(), peak(fused=True)) == (5 * 4, 4 * 4)


@pytest.mark.filterwarnings("ignore:torch.cuda.amp.GradScaler")
def test_cuda_step_with_scaler_checkpoints_and_attention():
    module = nn.ModuleDict({"images": residual(False), "words": attention()})
    optimizer, scaler = torch.optim.Adam(module.parameters()), torch.amp.GradScaler("cpu")

    def step(x, words):
        with torch.autocast("cuda", torch.bfloat16):
            loss = module.images(x).mean() + module.words(words).mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    report = explain(module, torch.rand(IMAGES), torch.rand(2, 16, 32), step=step, device="cuda")
    assert not report.stopped and report.kinds["optimizer_state"] > 0
    assert scaler._scale is None
