"""Runs a captured module on the replay engine, beside PyTorch, and watches the tensors that it makes."""

import copy
import weakref
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lowtide.torch.capture import capture
from lowtide.torch.capture.tracing import named_tensors
from lowtide.torch.engine import Operands, Settings
from lowtide.torch.replay import ReplayEngine
from lowtide.torch.replay.player import Player
from lowtide.torch.structure import flatten

SMALLEST, AMPLE = -1, 2**32


def tensors_in(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


class LiveTensors(TorchDispatchMode):
    """Counts the bytes of every storage that an operator makes, for as long as it lives."""

    def __init__(self):
        super().__init__()
        self.live = self.peak = 0
        self._sizes = {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if not operator.is_view:
            operands = {id(tensor.untyped_storage()) for tensor in tensors_in(args)}
            for storage in (tensor.untyped_storage() for tensor in tensors_in([result])):
                if id(storage) not in operands and id(storage) not in self._sizes:
                    self._sizes[id(storage)] = storage.nbytes(), weakref.ref(storage, self._forgetter(id(storage)))
                    self.live += storage.nbytes()
            self.peak = max(self.peak, self.live)
        return result

    def _forgetter(self, key):
        def forget(_=None):
            self.live -= self._sizes.pop(key, [0])[0]

        return forget

    def give_away(self, make):
        """Makes a tensor of the caller's, which does not count."""
        peak = self.peak
        self._forgetter(id(make().untyped_storage()))()
        self.peak = peak


@dataclass
class Watch:
    peak: int = 0
    overruns: list = field(default_factory=list)  # steps whose temporaries took more than the plan allows them
    primitives: set = field(default_factory=set)
    in_part: set = field(default_factory=set)  # the primitives that computed less than a whole tensor in some step
    wraps: int = 0
    carries: int = 0

    def note(self, step, temporaries):
        name, domain = step.node.primitive, (step.node.inputs[0].shape if step.carry else step.node.shape)
        if step.action == "copy":
            return
        if temporaries > step.workspace_bytes:
            self.overruns.append((name, step.region, temporaries, step.workspace_bytes))
        self.primitives.add(name)
        if any(len(span) < size for span, size in zip(step.region, domain, strict=True)):
            self.in_part.add(name)
        self.wraps += any(part.wrap for part in (step.target, *step.operands))
        self.carries += step.carry is not None


@contextmanager
def watching():
    """Watches each step. The peak is that of all live tensors but the outputs and gradients, which are the caller's."""
    watch, tensors, run = Watch(), LiveTensors(), Player.run

    def watched(player, step, skip):
        target = step.target.buffer
        if target.outside and not skip:
            tensors.give_away(lambda: player._tensor(target))
        if step.carry:
            player._tensor(step.carry.buffer)
        had_target, before = target in player._tensors or skip, tensors.live
        watch.peak, tensors.peak = max(watch.peak, tensors.peak), before
        run(player, step, skip)
        own = 0 if had_target else torch.Size(target.shape).numel() * target.dtype.itemsize
        watch.note(step, tensors.peak - before - own)

    with mock.patch.object(Player, "run", watched), tensors:
        yield watch
    watch.peak = max(watch.peak, tensors.peak)


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@dataclass
class Outcome:
    misses: dict  # for each result, gradient and statistic, its distance from PyTorch's, as a share of its size
    watch: Watch
    planned_bytes: int

    def check(self, tolerance):
        wrong = {name: miss for name, miss in self.misses.items() if not miss <= tolerance}
        assert not wrong, wrong
        assert not self.watch.overruns, self.watch.overruns
        assert self.watch.peak <= self.planned_bytes, (self.watch.peak, self.planned_bytes)
        return self


class Trial:
    """One capture and one run in PyTorch, for any number of budgets."""

    def __init__(self, module, args, *, train=True):
        self.inputs, self._arguments = flatten(args)
        self.module, self.captured, self.train = module, capture(module, args), train
        self.names = [
            *(port.name for port in self.captured.inputs),
            *self.captured.input_buffers,
            *self.captured.weights,
        ]
        self.seeds = [None] * len(self.captured.outputs)
        self.expected = self._run_pytorch()

    def _run_pytorch(self):
        twin = copy.deepcopy(self.module)
        leaves = [x.clone().requires_grad_(self.train and x.is_floating_point()) for x in self.inputs]
        with torch.set_grad_enabled(self.train):
            results = flatten(twin(*self._arguments.rebuild(leaves)))[0]
        flowing = {source: y for source, y in zip(self.captured.sources, results, strict=True) if source >= 0}
        flowing = {source: y for source, y in flowing.items() if y.requires_grad}
        for source, y in flowing.items():
            self.seeds[source] = noise(*y.shape, seed=source).to(y.dtype)
        if flowing:
            torch.autograd.backward(list(flowing.values()), [self.seeds[source] for source in flowing])
        tensors = named_tensors(twin) | dict(zip(self.names, leaves, strict=False))
        self.wanted = [tensors[name].grad is not None if tensors[name].is_leaf else False for name in self.names]
        gradients = [tensors[name].grad for name in self.names]
        return self._named(results, gradients, tensors)

    def _named(self, results, gradients, state):
        paths = (".".join(map(str, path)) for path in self.captured.results.paths())
        return (
            {f"result {path}": y.detach() for path, y in zip(paths, results, strict=True)}
            | {f"gradient {name}": g for name, g in zip(self.names, gradients, strict=True) if g is not None}
            | {f"statistic {name}": state[name] for name in self.captured.updated_statistics}
        )

    def call(self, seed=0, device="cpu"):
        state = {name: tensor.detach().to(device, copy=True) for name, tensor in named_tensors(self.module).items()}
        inputs = [*(x.to(device) for x in self.inputs), *(state[name] for name in self.captured.input_buffers)]
        return Operands(inputs, {name: state[name] for name in self.captured.weights}, self.wanted, seed)

    def engine(self, budget, device="cpu", **settings):
        return ReplayEngine(self.captured, Settings(budget, **settings), torch.device(device))

    def run(self, engine, call):
        outputs, token = engine.forward(call)
        seeds = [seed if seed is None else seed.to(outputs[0].device) for seed in self.seeds]
        gradients = engine.backward(call, token, seeds) if any(self.wanted) else [None] * len(self.names)
        return self._named(flatten(self.captured.rebuild(outputs, self.inputs))[0], gradients, call.weights)

    def script_of(self, engine, call):
        pairs = zip(self.captured.outputs, self.seeds, strict=True)
        engine._unused = tuple(port.name for port, seed in pairs if seed is None)
        return engine.script_for(call)

    def at(self, budget, seed=0, **settings):
        engine, call = self.engine(budget, **settings), self.call(seed)
        planned_bytes = self.script_of(engine, call).planned_bytes
        with watching() as watch:
            found = self.run(engine, call)
        watch.peak += engine.free_arena()
        assert budget == SMALLEST or planned_bytes <= budget
        return Outcome(distances(found, self.expected), watch, planned_bytes)


def distances(found, expected):
    """Relative errors. A gradient that is zero but for rounding (a bias before a norm) is measured by the others."""
    sizes = {name: float(tensor.double().nan_to_num(0, 0, 0).norm()) for name, tensor in expected.items()}
    gradients = sorted(size for name, size in sizes.items() if name.startswith("gradient"))
    least = max(gradients[len(gradients) // 2] / 10 if gradients else 0, 1e-3)
    misses = {}
    for name, theirs in expected.items():
        ours = found.get(name, torch.zeros_like(theirs))
        assert ours.shape == theirs.shape, name
        same = (ours == theirs) | (ours.isnan() & theirs.isnan())
        distance = float((ours.double() - theirs.double()).masked_fill_(same, 0).norm())
        misses[name] = distance / max(sizes[name], least if name.startswith("gradient") else 1e-3)
    return misses
