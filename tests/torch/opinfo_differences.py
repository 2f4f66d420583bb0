"""Where lowtide departs from PyTorch on purpose, and what it refuses. docs/differences.md gives the reasons."""

import opinfo_structured
import torch
from opinfo_difference import Difference

_SORTS = "sort argsort msort topk"
_KINKED = "*.hardtanh *.relu6 *.hardsigmoid *.hardswish *.hardshrink *.softshrink *.[cs]elu *.elu* *logit*"


def _both_not_finite(m):
    return ~m.ours.isfinite() & ~m.theirs.isfinite()


def _infinite_or_nan_gradient(m):
    return m.kind == "gradients" and _both_not_finite(m)


def _gradient_at_nan(m):
    return m.kind == "gradients" and m.tensors[0].isnan()


def _ignored_logarithm(m):
    return m.kind == "gradients" and m.ours.isnan() & m.theirs.isfinite() & ~m.values[0].isfinite().all()


def _underflow(m):
    return m.kind == "values" and m.ours.is_floating_point() and (m.ours == 0) & (m.theirs.double().abs() < 1e-35)


def _gelu_at_infinity(m):
    x = m.tensors[0]
    return m.kind == "values" and x.isinf() & m.theirs.isnan() & (m.ours == x.relu())


def _order_of_ties(m):
    """Indices must point to the same values, and only an element that has an equal may get another gradient."""
    x, (args, kwargs) = m.tensors[0].detach().double().nan_to_num(1e300), m.case.arguments(m.tensors)
    if kwargs.get("stable") or not x.dim():
        return False
    given = args[2:] if m.case.name == "topk" else args[1:]
    dim = 0 if m.case.name == "msort" else kwargs.get("dim", given[0] if given else -1)
    if m.kind == "gradients":
        rows = x.movedim(dim, -1).contiguous()
        ranked = rows.sort().values
        return (torch.searchsorted(ranked, rows, right=True) - torch.searchsorted(ranked, rows) > 1).movedim(-1, dim)
    is_index = m.index == 1 or m.case.name == "argsort"
    return is_index and x.gather(dim, m.ours) == x.gather(dim, m.theirs)


def _cast_out_of_range(m):
    x = m.tensors[0]
    if m.ours.is_floating_point():
        return False
    if not x.is_floating_point():  # the float is an intermediate result, just above the largest integer
        return (m.ours == torch.iinfo(m.ours.dtype).max) & (m.theirs == torch.iinfo(m.ours.dtype).min)
    return ~(x.double().abs() < 2.0 ** (63 if m.ours.dtype == torch.int64 else 31))


def _product_of_non_finite(m):
    return m.kind == "gradients" and (m.ours.isnan() | m.theirs.isnan()) & ~m.tensors[0].isfinite().all()


def _norm_not_finite(m):
    x = m.tensors[0]
    if m.kind != "gradients" or m.values[0].isfinite().all():
        return False
    return ((x == 0) | ~x.isfinite()) & m.ours.isfinite() & m.theirs.isnan()


def _weight_not_finite(m):
    return m.kind != "tensors" and not m.tensors[1].isfinite().all() and ~m.ours.isfinite()


def _as_in_float32(m):
    is_narrow = m.tensors[0].dtype in (torch.float16, torch.bfloat16)
    return is_narrow and m.ours == m.case([tensor.float() for tensor in m.tensors])[0]


def _within_float32(m):
    return m.kind == "gradients" and m.ours.isclose(m.theirs, rtol=1e-7, atol=0)


def _sum_beyond_float16(m):
    """The variance overflows in both, which makes the gradient 0. PyTorch multiplies that 0 by an overflowed mean."""
    (x, *dims), kwargs = m.case.arguments(m.tensors)
    if m.kind != "gradients" or x.dtype != torch.float16 or not x.isfinite().all():
        return False
    sums = torch.masked.sum(x.detach(), dims[0] if dims else kwargs.get("dim"), keepdim=True, mask=kwargs.get("mask"))
    return sums.isinf() & (m.ours == 0) & m.theirs.isnan()


DIFFERENCES = [
    Difference("The slope of hardsigmoid in float64", "*.hardsigmoid", _within_float32),
    Difference("Infinite or NaN gradients", "*", _infinite_or_nan_gradient),
    Difference("The mean beside a variance", "var_mean* std_mean*", _both_not_finite),
    Difference("The gradient of a kinked function at NaN", _KINKED, _gradient_at_nan),
    Difference("The gradient of a product that is not finite", "prod masked.prod", _product_of_non_finite),
    Difference("The gradient of a norm that is not finite", "norm linalg.*norm* masked.norm", _norm_not_finite),
    Difference("The gradient of `xlogy` where it is not finite", "xlogy special.xlog1py", _ignored_logarithm),
    Difference("Steps in 16 bits", "isclose", _as_in_float32),
    Difference("Overflow inside a float16 layer", "masked.std", _sum_beyond_float16),
    Difference("Underflow", "*", _underflow),
    Difference("GELU at infinity", "*.gelu", _gelu_at_infinity),
    Difference("The order of equal elements", _SORTS, _order_of_ties),
    Difference("Reals that no integer holds", "byte char short int long masked.logsumexp", _cast_out_of_range),
    Difference("A weight of a convolution that is not finite", "nn.functional.conv* convolution", _weight_not_finite),
    *opinfo_structured.DIFFERENCES,
]

# The operators of which only some samples are refused, and a pattern for what the refusal says.
PARTLY_REFUSED = {
    "item": "depends on a tensor's contents",  # the other samples' results are dropped, since nothing reads them
    "isin": "isin is not supported",  # with many elements to look for, PyTorch sorts
    **dict.fromkeys(  # some orders of these norms need singular values
        ["linalg.norm", "linalg.norm.subgradients_at_zero", "linalg.matrix_norm"], r"norm is not supported"
    ),
    **opinfo_structured.PARTLY_REFUSED,
}
