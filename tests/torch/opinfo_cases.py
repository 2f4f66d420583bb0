"""PyTorch's OpInfo samples as calls on plain tensors, and the extreme values that are mixed into them."""

import math
import random
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property

import torch
from torch.testing._internal import common_methods_invocations
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

# OpInfo reseeds the generator around each random operator, which would hide that it draws numbers.
common_methods_invocations.wrapper_set_seed = lambda function, *args, **kwargs: function(*args, **kwargs)

# For each mode, the samples' type and that of the autocast region.
MODES = {
    **{name: (getattr(torch, name), None) for name in ("float32", "float64", "float16", "bfloat16")},
    **{name: (getattr(torch, name), None) for name in ("int64", "int32", "int16", "int8", "uint8", "bool")},
    "autocast": (torch.float32, torch.bfloat16),
    "autocast-16": (torch.float16, torch.float16),
}
VARIANTS = ("ordinary", "kinks", "tails", "non-finite", "masked", "indices")

_KINKS = [0.0, -0.0, 0.0, 1.0, -1.0, 0.5, -0.5, 2.0, 2.5, 3.0, -3.0, 6.0, 20.0]
_TAILS = [1e-12, 1e-4, 30.0, 100.0, 1e4, 1e12]
# Without broadcasting, an elementwise function has no sums whose order would decide what overflows.
_FAR_TAILS = [*_TAILS, 1e-30, 1e-7, 0.02, 0.999, 1.001, 4.0, 9.0, 15.0, 80.0, 88.5, 89.0, 1e7, 1e20, 1e30, 3e38]
_NON_FINITE = [math.inf, -math.inf, math.nan]
_INDICES = [-1, -1000, 1000]
# These operators read or write outside their tensors when an index is out of range.
_UNCHECKED = ("_unsafe", "_backward", "ctc_loss", "embedding_bag", "_segment_reduce")


@dataclass(eq=False)
class Case:
    """One sample of one operator in one mode."""

    op: object
    mode: str
    number: int
    sample: object

    def __post_init__(self):
        self._leaves, self._structure = tree_flatten(((self.sample.input, *self.sample.args), self.sample.kwargs))
        self.tensors = [leaf for leaf in self._leaves if torch.is_tensor(leaf)]
        self.name, self.autocast = self.op.full_name, MODES[self.mode][1]
        self.elementwise = isinstance(self.op, UnaryUfuncInfo | BinaryUfuncInfo)

    def __str__(self):
        return f"{self.name} {self.mode} #{self.number}"

    def arguments(self, tensors):
        remaining = iter(tensors)
        leaves = [next(remaining) if torch.is_tensor(leaf) else leaf for leaf in self._leaves]
        return tree_unflatten(leaves, self._structure)

    def describe(self):
        args, kwargs = tree_map_only(torch.Tensor, lambda t: f"{t.dtype}{list(t.shape)}", self.arguments(self.tensors))
        return ", ".join([*map(str, args), *(f"{key}={value}" for key, value in kwargs.items())]).replace("torch.", "")

    def __call__(self, tensors):
        args, kwargs = self.arguments(tensors)
        return [leaf for leaf in tree_leaves(self.op.op(*args, **kwargs)) if torch.is_tensor(leaf)]

    def region(self):
        return torch.autocast("cpu", self.autocast) if self.autocast else nullcontext()

    @cached_property
    def variants(self):
        """The sample's tensors, by the name of what is mixed into them."""
        variants = {"ordinary": self.tensors}
        for variant in VARIANTS[1:]:
            rng = random.Random(f"{self} {variant}")
            tensors = [self._mixed(tensor, variant, rng) for tensor in self.tensors]
            if any(new is not old for new, old in zip(tensors, self.tensors, strict=True)):
                variants[variant] = tensors
        return variants

    def _extremes(self, tensor, variant):
        if "grid_sample" in self.name and tensor is self.tensors[1]:
            # PyTorch's kernels overflow an integer at a far point, and write outside their tensors at one that is NaN.
            return {"kinks": _KINKS, "tails": [1e-12, 30.0, -100.0, 1e4]}.get(variant)
        if tensor.is_floating_point():
            far = self.elementwise and all(other.shape == tensor.shape for other in self.tensors)
            tails = [min(x, torch.finfo(tensor.dtype).max) for x in (_FAR_TAILS if far else _TAILS)]
            return {
                "kinks": _KINKS,
                "tails": [*tails, *(-x for x in tails)],
                "non-finite": _NON_FINITE,
                "masked": _NON_FINITE,
            }.get(variant)
        if tensor.dtype == torch.bool:
            return None
        if self.elementwise or tensor is self.tensors[0]:
            low, high = torch.iinfo(tensor.dtype).min, torch.iinfo(tensor.dtype).max
            # Dividing the least integer by -1 traps in PyTorch and ends the process, so that integer is left out.
            return {"kinks": [0, 1, 2, max(low, -1)], "tails": [low + 1, high, high // 3]}.get(variant)
        is_index = tensor.dtype == torch.int64 and not any(part in self.name for part in _UNCHECKED)
        return _INDICES if is_index and variant == "indices" else None

    def _mixed(self, tensor, variant, rng):
        extremes, count = self._extremes(tensor, variant), tensor.numel()
        if not extremes or not count:
            return tensor
        # Other operators get only a few extreme values, since one NaN in each row would hide what happens to the rest.
        share = 0.75 if self.elementwise else 0.5 if variant == "kinks" else min(0.1, 3 / count)
        places = rng.sample(range(count), math.floor(share * count + rng.random()) or rng.randrange(2))
        if not places:
            return tensor
        mixed = tensor.detach().flatten().clone()
        mixed[places] = torch.tensor(rng.choices(extremes, k=len(places)), dtype=tensor.dtype)
        return mixed.view(tensor.shape).requires_grad_(tensor.requires_grad)


def _lengthened(sample):
    """OpInfo's elementwise samples are often too short to hold every extreme value, or every pair of them."""
    shape = sample.input.shape

    def lengthen(x):
        if not torch.is_tensor(x) or x.shape != shape:
            return x
        return x.detach().flatten().repeat(3000 // x.numel() + 1).requires_grad_(x.requires_grad)

    return sample.transform(lengthen)


def cases_of(op, mode):
    dtype = MODES[mode][0]
    if not op.supports_dtype(dtype, "cpu"):
        return []
    gradients = op.supports_autograd and dtype.is_floating_point and dtype in op.supported_backward_dtypes("cpu")
    torch.manual_seed(0)
    samples = list(op.sample_inputs_func(op, "cpu", dtype, gradients))
    cases = [Case(op, mode, number, sample) for number, sample in enumerate(samples)]
    cases = [case for case in cases if all(tensor.layout == torch.strided for tensor in case.tensors)]
    if op.name == "grid_sampler_3d":  # its large samples take minutes and 15 GB, and repeat the small ones' options
        cases = [case for case in cases if case.tensors[0].numel() < 100_000]
    for case in cases:
        if case.elementwise and len({tensor.shape for tensor in case.tensors}) == 1 and case.tensors[0].numel():
            return [Case(op, mode, len(samples), _lengthened(case.sample)), *cases]
    return cases


def error_cases_of(op):
    torch.manual_seed(0)
    errors = op.error_inputs_func(op, "cpu") if op.error_inputs_func else ()
    return [Case(op, "float32", -1 - number, error.sample_input) for number, error in enumerate(errors)]
