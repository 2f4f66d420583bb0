"""Further samples for elementwise functions, reductions and random numbers."""

from functools import partial

import torch
import torch.nn.functional as F
from opinfo_sample import operator
from torch.testing._internal.common_dtype import all_types_and, integral_types_and
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo

aten = torch.ops.aten
_NUMBERS = all_types_and(torch.float16, torch.bfloat16)

_UNARY = {
    "clamp": lambda x: x.clamp(-1, 2.5),
    "clamp_to_relu6": lambda x: x.clamp(0, 6),
    "clamp_crossed": lambda x: x.clip(2, -1),
    "clamp_min": lambda x: x.clamp_min(0),
    "clamp_max": lambda x: x.clamp_max(1),
    "maximum_with_constant": lambda x: torch.maximum(x, x.new_zeros(())),
    "minimum_with_constant": lambda x: torch.minimum(x.new_ones(()), x),
    **{f"power_{p}": partial(torch.pow, exponent=p) for p in (0, 0.5, -0.5, 1, -1, 2, -2, 3, 2.5)},
    "power_of_number": lambda x: 0.5**x,
    "round_to_hundreds": partial(torch.round, decimals=-2),
    "round_to_tenths": partial(torch.round, decimals=1),
    "elu_scaled": lambda x: aten.elu(x, 0.7, 1.3, 0.4),
    "elu_in_place": lambda x: F.elu(x * 1, 0.3, inplace=True),
    "celu": partial(F.celu, alpha=0.25),
    "leaky_relu": partial(F.leaky_relu, negative_slope=0.1),
    "softplus": partial(F.softplus, beta=3, threshold=4),
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "hardswish": F.hardswish,
    "relu": F.relu,
    "relu6": aten.relu6,
    "logit_clamped": partial(torch.logit, eps=0.125),
    "lerp_by_number": lambda x: torch.lerp(x, x.new_ones(()), 0.75),
    "xlogy_of_number": lambda x: torch.xlogy(2, x),
    "nan_to_num": partial(torch.nan_to_num, nan=1, posinf=2, neginf=-3),
}
_BINARY = {
    "floored_quotient": partial(torch.div, rounding_mode="floor"),
    "truncated_quotient": partial(torch.div, rounding_mode="trunc"),
}
_BITWISE = {"and": lambda a, b: a & b, "or": lambda a, b: a | b, "xor": lambda a, b: a ^ b}

OPERATORS = [
    *(operator(f"scalars.{name}", f, [20], kind=UnaryUfuncInfo) for name, f in _UNARY.items()),
    *(operator(f"scalars.{name}", f, [20], [20], kind=BinaryUfuncInfo, dtypes=_NUMBERS) for name, f in _BINARY.items()),
    *(operator(f"scalars.{name}", f, [9], [9], dtypes=integral_types_and(torch.bool)) for name, f in _BITWISE.items()),
    operator("scalars.rand", lambda x: x + torch.rand(x.shape, dtype=x.dtype), [3, 4]),
    operator("scalars.bernoulli_in_place", lambda x: torch.empty_like(x).bernoulli_(0.3), [3, 4]),
    operator("scalars.bernoulli_of_tensor", lambda p: torch.empty_like(p).bernoulli_(p.detach()), [9], low=0, high=1),
    operator("scalars.rand_like", torch.rand_like, [3, 4]),
    operator("scalars.normal_functional", lambda x: aten.normal_functional(x.detach(), 1, 2), [3, 4]),
    operator("scalars.clip_between_tensors", torch.clip, [5, 4], [4], [5, 1]),
    operator("scalars.softmax", lambda x: aten._softmax(x, 1, False), [3, 4]),
    operator("scalars.log_softmax", lambda x: aten._log_softmax(x, 1, False), [3, 4]),
    operator("scalars.norm", lambda x: aten.norm(x, 3, [1]), [3, 4]),
]
