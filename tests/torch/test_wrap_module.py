"""A wrapped module takes what the original takes, and is the original to everything that looks at it."""

import copy
import gc
import inspect
import io
import logging
import pickle
import weakref
from collections import OrderedDict
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from twins import Function, assert_same, compare, gradients_of, images, learn, runs_in_lowtide, small_net

import lowtide.torch
from lowtide import UsageError
from lowtide.torch import plan, wrap
from lowtide.torch.wrap import executor


def test_containers_keywords_loops_and_one_tensor_passed_twice():
    def body(self, pair, extras, *, times, index=None):
        total = pair[0] - 2 * pair[1]
        for _ in range(times):
            total = self.step(total).tanh()
        rows = [self.step(row) for row in extras["rows"]]
        return OrderedDict(total=total, more=[torch.stack(rows) + self.table(index), None, "text"], same=pair[0])

    def scenario(net):
        a, b = (torch.rand(2, 3, requires_grad=True) for _ in range(2))
        calls = [((a, a), 2), ((a, b), 2), ((a, b), 3)]
        results = [learn(net, pair, {"rows": b}, times=times, index=torch.tensor([4, 1])) for pair, times in calls]
        return results, a.grad, b.grad

    compare(Function(body, step=nn.Linear(3, 3), table=nn.Embedding(5, 3)), scenario)


def test_any_strides_of_inputs_and_weights():
    def scenario(net):
        net.to(memory_format=torch.channels_last)
        net[0].bias.requires_grad_(False)  # before a norm, its gradient is nothing but rounding error
        net[1].running_mean = torch.rand(8)[::2]
        x = images(side=18, requires_grad=True)
        views = [x.contiguous(memory_format=torch.channels_last), x[..., ::2].transpose(2, 3), x[:1].expand_as(x)]
        return [learn(net, view) for view in views], x.grad

    compare(small_net(), scenario)


def test_an_empty_batch():
    compare(nn.Sequential(nn.Conv2d(3, 2, 3), nn.ReLU()), lambda net: learn(net, images(0)))


def test_a_module_in_bfloat16():
    compare(small_net().bfloat16(), lambda net: learn(net, images().bfloat16()), tolerance=0.15)


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.out_channels = small_net(), 2

    def forward(self, image, gain=1):
        return self.layers(image) * gain

    def pooled(self, image):
        return self(image)


def test_it_shares_everything_with_the_original():
    model = Backbone()
    net = wrap(model, "16M")
    assert isinstance(net, Backbone) and net.out_channels == 2 and repr(net) == repr(model)
    assert list(inspect.signature(net.forward).parameters) == ["image", "gain"]
    assert all(
        a == b and p is q for (a, p), (b, q) in zip(net.named_parameters(), model.named_parameters(), strict=True)
    )
    assert runs_in_lowtide(net.pooled(images())) and not runs_in_lowtide(model(images()))
    net.eval().label = "shared"
    assert not model.training and model.label == "shared" and net.to("cpu") is net

    parent, other = nn.ModuleDict({"part": net}), nn.ModuleDict({"part": Backbone()})
    assert list(parent.state_dict()) == list(other.state_dict())
    parent.load_state_dict(other.state_dict())
    x = images()
    assert_same(net(x), other.eval()["part"](x))


def test_a_wrapped_sequence_is_indexed_and_sliced():
    model, x = small_net(), images()
    net = wrap(model)
    assert len(net) == 4 and net[0] is model[0]
    assert_same(copy.deepcopy(net[:1])(x), model[0](x))


def through_a_file(net):
    file = io.BytesIO()
    torch.save(net, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, through_a_file])
def test_a_copy_is_wrapped_and_has_weights_of_its_own(duplicate):
    model, x = small_net(), images()
    net = wrap(model)
    learn(net, x)
    plain, twin = duplicate((model, net))
    assert twin[0].weight is plain[0].weight is not model[0].weight
    assert runs_in_lowtide(twin(x)) and not runs_in_lowtide(plain(x))
    assert_same(twin(x), net(x))


def test_weights_and_layers_may_be_replaced(captured):
    def scenario(net):
        results = [learn(net, images())]
        net[0].weight = nn.Parameter(torch.rand(4, 3, 3, 3))
        net[3].bias.data = torch.rand(2)
        net.double().float()
        results.append(learn(net, images()))
        net[3] = nn.Conv2d(4, 5, 1)
        return results, learn(net, images())

    compare(small_net(), scenario)
    assert len(captured) == 2


def test_weights_may_be_tied_and_untied():
    def scenario(net):
        net[1].weight = net[0].weight
        tied = learn(net, torch.rand(2, 3))
        net[1].weight = nn.Parameter(torch.rand(3, 3))
        return tied, learn(net, torch.rand(2, 3))

    compare(nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), scenario)


def test_it_captures_again_only_for_what_the_forward_pass_reads(captured):
    def body(self, x):
        return self.layer(x) * self.gain * self.mask + self.config.shift + getattr(self, "extra", 0)

    changes = [
        lambda net: setattr(net, "gain", 2.0),
        lambda net: setattr(net.config, "shift", 3),
        lambda net: net.mask.mul_(3),
        lambda net: net.mask.data.add_(1),
        lambda net: setattr(net, "mask", torch.rand(3)),
        lambda net: setattr(net, "extra", 1),
    ]

    def scenario(net):
        results = [learn(net, torch.rand(2, 3))]
        for step, change in enumerate(changes):
            change(net)
            results.append(learn(net, torch.rand(2, 3)))
            net.steps_taken = step
            results.append(learn(net, torch.rand(2, 3)))
        return results

    compare(
        Function(body, layer=nn.Linear(3, 3), gain=1.0, mask=torch.ones(3), config=SimpleNamespace(shift=0)), scenario
    )
    assert len(captured) == 4  # a tensor's values are an input


def test_a_listed_parameter_and_a_cache_that_fills_once_cost_no_more_captures(captured, every_segment):
    def body(self, x):
        self.log.debug("fills the logger's cache")
        return self.rnn(x)[0]

    def scenario(net):
        for _ in range(4):
            learn(net, torch.rand(1, 1, 2))
            torch.optim.SGD(net.parameters(), 0.1).step()

    compare(Function(body, rnn=nn.GRU(2, 2), log=logging.getLogger("wrapped")), scenario)
    assert len(captured) == 1


def test_any_tensor_in_the_place_of_a_weight_gets_its_gradient():
    def scenario(net):
        first, style = learn(net, images()), torch.ones(1, requires_grad=True)
        doubled = {name: weight * 2 for name, weight in net.named_parameters()}
        learn(lambda x: torch.func.functional_call(net, doubled | {"gain": style * 3}, x), images())
        return first, style.grad

    model = Function(lambda self, x: self.layer(x) * self.gain, layer=nn.Conv2d(3, 1, 1))
    model.register_buffer("gain", torch.ones(1))
    compare(model, scenario)


def test_a_changed_argument_is_changed_for_the_caller():
    compare(Function(lambda self, d: d.update(y=d["x"] * 2) or d), lambda net: net({"x": images()}))
    compare(Function(lambda self, skips: skips.pop() * 2), lambda net: (net(skips := [images(), images()]), skips))


def test_shapes_that_come_again_are_not_captured_again(captured, monkeypatch):
    monkeypatch.setattr(executor, "CAPACITY", 2)
    counts = []

    def scenario(net):
        results = []
        for count in (1, 2, 1, 2, 3, 2, 1):
            results.append(net(torch.rand(count, 3)))
            counts.append(len(captured))
        torch.cat(results).sin().sum().backward()

    compare(nn.Linear(3, 2), scenario)
    assert counts[:7] == [1, 2, 2, 2, 3, 3, 4]


def test_hooks_see_real_tensors_at_every_call(every_segment):
    def scenario(net):
        seen = []
        net.register_forward_pre_hook(lambda layer, args: (args[0] + 1,))
        net.register_forward_hook(lambda layer, args, y: seen.append(y) or y * 2)
        net[3].register_forward_pre_hook(lambda layer, args: seen.append(args))
        handle = net[1].register_forward_hook(lambda layer, args, kwargs, y: seen.append(y), with_kwargs=True)
        for _ in range(2):
            (net(images()).sum() + seen[-3].sin().sum()).backward()
        handle.remove()
        return seen, learn(net, images())

    compare(small_net(), scenario)


def test_hooks_that_change_the_computation_are_captured():
    def scenario(net):
        prune.l1_unstructured(net[0], "weight", 0.5)
        net[1].register_forward_hook(lambda layer, args, y: y * 3)
        net[3].register_forward_pre_hook(lambda layer, args: args[0] + 1)
        return [learn(net, images()) for _ in range(2)]

    compare(small_net(), scenario)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_hooks_that_write_to_their_tensors_are_captured(mode):
    def silence(layer, args, y):
        y.data[:, 0] = 0

    def scenario(net):
        net[0].register_forward_hook(lambda layer, args, y: y.clamp_(min=0))
        net[2].register_forward_hook(silence)
        with mode():
            return net(images())

    compare(small_net(), scenario)


def test_a_forward_that_was_assigned_is_the_one_that_runs():
    model, x = nn.Linear(3, 3), torch.rand(2, 3)
    model.forward = lambda x: nn.Linear.forward(model, x) * 2
    net = wrap(model)
    inner = net.forward
    net.forward = lambda x: inner(-x)
    assert runs_in_lowtide(net(x))
    assert_same(net(x), model(-x))


def test_a_wrapped_part_of_a_wrapped_module():
    model, x = small_net().eval(), images()
    net = wrap(wrap(nn.Sequential(wrap(model), nn.ReLU())))
    assert_same(net(x), model(x).relu())


def test_dropping_it_frees_its_engines_at_once():
    net = wrap(small_net())
    learn(net, images())
    gc.disable()
    try:
        engines = weakref.ref(net._lowtide_driver.executor._engines)
        del net
        assert engines() is None
    finally:
        gc.enable()


def test_a_module_that_version_0_1_saved_opens_wrapped():
    """The pickle is written out, with the names and the fields that such a file has."""
    model = pickle.dumps(nn.Linear(2, 2), protocol=2)[2:-1]  # without the opcodes that start and end a pickle
    options = b"clowtide.torch.runner\nOptions\n)\x81(Vbudget\nI0\nVspill_dir\nNVthreads\nI1\nVprecision\nNdb"
    net = pickle.loads(b"clowtide.torch.wrap\n_wrapped\n(" + model + options + b"tR.")
    assert runs_in_lowtide(net(torch.ones(1, 2)))


def test_the_functions_are_not_hidden_by_their_modules():
    assert inspect.isfunction(lowtide.torch.wrap) and "wrap" in dir(lowtide.torch)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: nn.LazyConv2d(2, 1), UsageError, "no shape yet"),
        (lambda: small_net().to("meta"), RuntimeError, "meta"),
        (lambda: torch.sin, UsageError, "takes an nn.Module"),
        (lambda: nn.DataParallel(small_net()), UsageError, "wrap the model first"),
    ],
)
def test_what_would_go_wrong_is_refused(make, error, message, divided):
    with pytest.raises(error, match=message):
        wrap(make())(images())


def test_function_transforms_are_refused():
    with pytest.raises(UsageError, match="call the original"):
        torch.vmap(wrap(nn.Linear(2, 2)))(torch.rand(3, 2))


def test_float64_weights_keep_their_digits():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.GroupNorm(2, 4), nn.Tanh(), nn.Linear(7, 2)).double()
    compare(model, lambda net: learn(net, images(dtype=torch.float64)), 1e-11)


def test_float64_running_statistics_are_left_to_pytorch(every_segment):
    compare(small_net().double(), lambda net: learn(net, images(dtype=torch.float64)), 1e-11)


def test_lazy_layers_get_their_shapes_in_the_first_call():
    def lazy():
        return nn.Sequential(nn.LazyConv2d(4, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(2))

    with pytest.raises(UsageError, match=r"'0\.weight' has no shape yet"):
        plan(wrap(lazy()), images())
    x, seen = images(), []
    for net in (wrap(lazy()), lazy()):
        torch.manual_seed(0)
        seen.append(([learn(net, x) for _ in range(2)], gradients_of(net), dict(net.state_dict())))
    assert_same(*seen, 1e-3)


@pytest.mark.parametrize("options", [{"budget": "lots"}, {"threads": -1}, {"spill_dir": "absent"}, {"precision": "8"}])
def test_wrong_options_are_refused_at_once(options):
    with pytest.raises(UsageError):
        wrap(small_net(), **options)


def test_winograd_can_be_switched_off():
    """Direct sums of small whole numbers are exact, and Winograd's transforms divide."""
    torch.manual_seed(0)
    model, x = nn.Conv2d(32, 32, 3, padding=1, bias=False), torch.randint(-8, 8, (1, 32, 64, 64)).float()
    model.weight.data = torch.randint(-8, 8, model.weight.shape).float()
    exact = nn.functional.conv2d(x.double(), model.weight.double(), padding=1).float()
    assert torch.equal(wrap(model, winograd=False)(x), exact)
    assert not torch.equal(wrap(model)(x), exact)
