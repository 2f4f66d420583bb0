"""Runs a case in PyTorch, and says whether lowtide's results are the same."""

from dataclasses import dataclass
from functools import cached_property

import torch
from opinfo_differences import DIFFERENCES
from torch.nn.attention import SDPBackend, sdpa_kernel

# Relative tolerances. Those of 16-bit types allow for a result that is rounded twice.
TOLERANCES = {torch.float64: 1e-11, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
# PyTorch computes these as a difference, x - tanh(x) or 1 + erf(x), so only their absolute error is small.
_CANCELLING = ("tanhshrink", "gelu", "gelu_tanh")


@dataclass
class Results:
    values: list
    gradients: list  # one for each of the case's tensors, or None
    tensors: list  # the case's tensors, as the call leaves them


def fresh(tensors):
    return [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in tensors]


def gradients_of(values, tensors, flowing):
    pairs = [(y, flow.to(y.dtype)) for y, flow in zip(values, flowing, strict=True) if y.requires_grad]
    wanted = [tensor for tensor in tensors if tensor.requires_grad]
    if not (pairs and wanted):
        return [None] * len(tensors)
    found = iter(torch.autograd.grad([y for y, _ in pairs], wanted, [flow for _, flow in pairs], allow_unused=True))
    return [next(found) if tensor.requires_grad else None for tensor in tensors]


def _flowing(value, variant):
    """The gradient that flows into a result, in eighths, which every type holds exactly.

    Some elements are 0 in the variant "kinks". The variant "masked" ignores results that are not finite.
    """
    eighths = torch.randint(-8, 9, value.shape, generator=torch.Generator().manual_seed(value.numel()))
    eighths = eighths.masked_fill(eighths.abs() < 2, 0 if variant == "kinks" else 5)
    return eighths * (value.isfinite() if variant == "masked" else 1) / 8


def _nudged(x, amount, seed):
    """Perturbs `x`. Equal values stay equal and small round ones stay put, so that a tie or a kink remains one."""
    noise = torch.sin(x.abs().log() * 1e4 * seed + x.sign())
    return torch.where(x.isfinite() & ((x.abs() > 20) | (x * 2 % 1 != 0)), x * (1 + amount * noise), x)


class Reference:
    """PyTorch's results for one variant of a case. Making one raises what PyTorch raises."""

    def __init__(self, case, variant):
        self.case, self.variant, self.tensors = case, variant, case.variants[variant]
        tensors, generator = fresh(self.tensors), torch.get_rng_state()
        with case.region():
            values = case(tensors)
        self.arbitrary = "empty" in case.name or not torch.equal(generator, torch.get_rng_state())
        self.flowing = [_flowing(value, variant) for value in values]
        self.results = Results(values, gradients_of(values, tensors, self.flowing), tensors)
        types = [case.autocast, *(tensor.dtype for tensor in (*tensors, *values))]
        self.tolerance = max(TOLERANCES.get(dtype, 0) for dtype in types)

    def _in_float64(self, change, flowing):
        tensors = [
            change(t.detach().double()).requires_grad_(t.requires_grad) if t.is_floating_point() else t.clone()
            for t in self.tensors
        ]
        try:
            with sdpa_kernel(SDPBackend.MATH):  # the fused kernel's gradient has a rounding error even where it is 0
                values = self.case(tensors)
            return Results(values, gradients_of(values, tensors, flowing), tensors)
        except (RuntimeError, ValueError):  # an argument fixes the type, or a nudged value leaves the domain
            return self.results

    @cached_property
    def exact(self):
        return self._in_float64(torch.clone, self.flowing)

    @cached_property
    def nudged(self):
        """Results for inputs that are off by the tolerance. A sum that cancels may be as far off as these are."""

        def run(seed):
            generator = torch.Generator().manual_seed(seed)
            noise = [torch.rand(flow.shape, generator=generator, dtype=torch.float64) - 0.5 for flow in self.flowing]
            flowing = [flow * (1 + self.tolerance * part) for flow, part in zip(self.flowing, noise, strict=True)]
            return self._in_float64(lambda x: _nudged(x, self.tolerance, seed), flowing)

        return [run(seed) for seed in (1, 2, 3)]

    def overflows(self):
        """Whether a result is beyond float16, for which lowtide raises an error where PyTorch gives infinity."""
        if self.arbitrary:  # other random numbers may overflow where these do not
            return self.variant == "tails"
        tensors = [t for results in (self.results, self.exact) for t in (*results.values, *results.gradients)]
        return any(t is not None and not t.half().isfinite().all() for t in tensors)

    def lowers_loss_scale(self):
        """Whether lowtide would scale the gradients down to fit float16, and with them those of the whole batch."""
        if self.case.autocast != torch.float16:
            return False
        return any(t is not None and (t.isfinite() & t.half().isinf()).any() for t in self.exact.gradients)

    def faults(self, found):
        """What is wrong with lowtide's results, and the names of the deliberate differences that were met."""
        faults, met = [], set()
        for kind in ("values", "gradients", "tensors"):
            pairs = zip(getattr(found, kind), getattr(self.results, kind), strict=True)
            for index, (ours, theirs) in enumerate(pairs):
                if fault := self._fault(kind, index, ours, theirs, met):
                    faults.append(f"{kind}[{index}] {fault}")
        return faults, met

    def _fault(self, kind, index, ours, theirs, met):
        if ours is None and theirs is None:
            return None
        if kind == "values" and theirs.requires_grad and not ours.requires_grad and theirs.numel():
            return "has no gradient" if any(g is not None and g.any() for g in self.results.gradients) else None
        ours, theirs = (torch.zeros_like(b) if a is None else a.detach() for a, b in ((ours, theirs), (theirs, ours)))
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"is {ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}"
        if self.arbitrary or torch.equal(ours, theirs):
            return None
        wrong = self._wrong(kind, index, ours, theirs)
        mismatch = Mismatch(self.case, self.tensors, self.results.values, kind, index, ours, theirs)
        for difference in DIFFERENCES:
            if wrong.any() and difference.applies_to(self.case.name):
                excused = wrong & difference.where(mismatch)
                met.update([difference.name] if excused.any() else [])
                wrong = wrong & ~excused
        return self._describe(wrong, ours, theirs) if wrong.any() else None

    def _wrong(self, kind, index, ours, theirs):
        """A result is right if it is near PyTorch's, or no further from the exact one than rounding explains."""
        if not theirs.is_floating_point():
            return ours != theirs
        # Only the value of an elementwise function keeps its relative precision down to the least normal number.
        sharp = self.case.elementwise and kind == "values" and not self.case.name.endswith(_CANCELLING)
        floor = torch.finfo(theirs.dtype).tiny if sharp else self.tolerance

        def near(target, slack=0):
            close = (ours.double() - target).abs() <= self.tolerance * target.abs() + floor + slack
            return close & target.isfinite() | (ours == target.to(ours.dtype)) | ours.isnan() & target.isnan()

        def part(results):
            tensor = getattr(results, kind)[index]
            return (theirs if tensor is None else tensor).detach().double()

        right = near(theirs.double())
        if not right.all():
            exact = part(self.exact)
            errors = [theirs.double() - exact]
            if not (self.case.elementwise and ours.shape == self.results.values[0].shape):
                errors += [part(results) - exact for results in self.nudged]
            right |= near(exact, 2 * torch.stack(errors).abs().nan_to_num(0, 0).amax(0))
        return ~right

    def _describe(self, wrong, ours, theirs):
        examples = {}
        for place in map(tuple, wrong.nonzero()[:200].tolist()):
            given = ", ".join(f"{t[place].item():.8g}" for t in self.tensors if t.shape == wrong.shape)
            examples.setdefault(given or place, f"({given}) {ours[place].item():.8g} for {theirs[place].item():.8g}")
        return f"{int(wrong.sum())} of {wrong.numel()} wrong: " + "; ".join(list(examples.values())[:5])


@dataclass(frozen=True)
class Mismatch:
    """What the predicate of a deliberate difference is given."""

    case: object
    tensors: list  # the case's tensors in this variant
    values: list  # PyTorch's results
    kind: str  # "values", "gradients", or "tensors" for what the call changes in place
    index: int
    ours: torch.Tensor
    theirs: torch.Tensor
