"""Does the same to a module and to a wrapped copy of it, and compares all that can be seen."""

import copy

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_structure

from lowtide.torch import wrap
from lowtide.torch.capture import capture
from lowtide.torch.capture.tracing import named_tensors
from lowtide.torch.runner import Options
from lowtide.torch.structure import flatten
from lowtide.torch.wrap.executor import Executor
from lowtide.torch.wrap.invocation import Invocation


def small_net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Tanh(), nn.Conv2d(4, 2, 3, stride=2))


def images(count=2, side=9, **options):
    return torch.rand(count, 3, side, side, **options)


class Function(nn.Module):
    """A module with the given layers, whose forward pass is `body(self, ...)`."""

    def __init__(self, body, **layers):
        super().__init__()
        self.body = body
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *args, **kwargs):
        return self.body(self, *args, **kwargs)


def runs_in_lowtide(y):
    return "Lowtide" in type(y.grad_fn).__name__


def in_one_graph(module, threads=None):
    """Runs the module's capture without TorchDynamo in front, so that what lowtide lacks is refused."""
    executor, captures = Executor(Options(0, threads=threads)), {}

    def run(*args):
        invocation, gradients = Invocation.of(flatten(args)[0], named_tensors(module)), torch.is_grad_enabled()
        if (key := invocation.key()) not in captures:
            captures[key] = capture(module, args, gradients=gradients, sparse=gradients)
        return captures[key].rebuild(executor.run(captures[key], invocation).outputs, invocation.inputs)

    return run


def learn(net, *args, **kwargs):
    result = net(*args, **kwargs)
    sum(y.float().sin().sum() for y in tree_leaves(result) if torch.is_tensor(y) and y.requires_grad).backward()
    return result


def assert_same(found, expected, tolerance=1e-4):
    assert tree_structure(found) == tree_structure(expected)
    for ours, theirs in zip(tree_leaves(found), tree_leaves(expected), strict=True):
        if torch.is_tensor(theirs):
            torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)
            assert ours.requires_grad == theirs.requires_grad
        else:
            assert ours == theirs


def gradients_of(net):
    return {name: weight.grad for name, weight in net.named_parameters()}


def compare(model, scenario, tolerance=1e-4, **options):
    """Returns the wrapped copy."""
    wrapped = wrap(copy.deepcopy(model), **options)
    seen = []
    for net in (wrapped, model):
        torch.manual_seed(1)
        seen.append((scenario(net), gradients_of(net), dict(net.state_dict())))
    assert_same(*seen, tolerance)
    return wrapped
