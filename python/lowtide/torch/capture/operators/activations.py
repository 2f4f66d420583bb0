"""Activation functions."""

from __future__ import annotations

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from .arithmetic import clip, direct
from .builder import Builder, Value
from .functions import in_compute_type
from .table import rewrites, translates

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _unless_float64(translation: Callable[..., str]) -> Callable[..., str]:
    """ONNX's attributes are float32, so float64 takes the operator's rewrite, whose constants keep their digits."""
    return lambda g, *args: NotImplemented if g.dtype == torch.float64 else translation(g, *args)


for _op in ("Relu", "Sigmoid", "Tanh", "Mish", "HardSwish"):
    translates(_op.lower())(direct(_op))
translates("hardtanh")(lambda g, x, low, high: clip(g, x, g.number(low), g.number(high), open_bounds=True))
translates("relu6")(lambda g, x: clip(g, x, g.number(0), g.number(6), open_bounds=True))
translates("silu")(lambda g, x: g.op("Mul", x, g.op("Sigmoid", x)))
translates("log_sigmoid")(lambda g, x: g.op("Neg", g.op("Softplus", g.op("Neg", g.cast(x)))))
translates("selu")(_unless_float64(direct("Selu")))
translates("celu")(_unless_float64(lambda g, x, alpha: g.op("Celu", x, alpha=float(alpha))))
translates("leaky_relu")(_unless_float64(lambda g, x, slope: g.op("LeakyRelu", x, alpha=float(slope))))
translates("hardsigmoid")(_unless_float64(lambda g, x: g.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)))
rewrites("leaky_relu")(lambda x, slope: torch.where(x > 0, x, x * slope))
rewrites("hardsigmoid")(lambda x: F.relu6(x + 3) / 6)


@translates("gelu")
def gelu(g: Builder, x: Value, *, approximate: str) -> str:
    return g.op("Gelu", x, approximate=approximate)


@translates("elu")
@_unless_float64
def elu(g: Builder, x: Value, alpha: float, scale: float, input_scale: float) -> str:
    return g.times(g.op("Elu", x, alpha=float(alpha)), scale) if input_scale == 1 else NotImplemented


@rewrites("elu")
def exponential_unit(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    (x,) = in_compute_type(x)
    saturates = x <= 0
    return torch.where(saturates, (x.where(saturates, 0) * input_scale).expm1() * alpha, x) * scale


rewrites("selu")(lambda x: exponential_unit(x, _SELU_ALPHA, _SELU_SCALE, 1))
rewrites("celu")(lambda x, alpha: exponential_unit(x, alpha, 1, 1 / alpha))


@translates("prelu")
def prelu(g: Builder, x: Value, slope: Value) -> str:
    shape = [slope.example.numel(), *[1] * (x.rank - 2)] if x.rank else []
    return g.op("PRelu", g.cast(x), g.reshape(g.cast(slope), shape))


@translates("softplus")
def softplus(g: Builder, x: Value, beta: float, threshold: float) -> str:
    scaled = g.times(g.cast(x), beta)
    smooth = g.times(g.op("Softplus", scaled), 1 / beta)
    if threshold >= 17 and beta == 1 and g.dtype != torch.float64:  # from 17 on, softplus(x) equals x in float32
        return smooth
    return g.op("Where", g.op("Greater", scaled, g.number(threshold)), g.cast(x), smooth)


def _softmax(op: str) -> Callable[..., str]:
    def translate(g: Builder, x: Value, dim: int, _: object) -> str:
        return g.op(op, g.cast(x), axis=dim) if x.rank else g.squeeze(g.op(op, g.unsqueeze(g.cast(x), 0)), 0)

    return translate


translates("softmax", "_softmax")(_softmax("Softmax"))
translates("log_softmax", "_log_softmax")(_softmax("LogSoftmax"))


@rewrites("_safe_softmax")
def safe_softmax(x: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
    """A softmax in which a wholly masked row gives zeros, and gets a gradient of zeros."""
    masked = (x == -torch.inf).all(dim, keepdim=True)
    return x.masked_fill(masked, 0).softmax(dim, dtype).masked_fill(masked, 0)


@rewrites("_softmax_backward_data")
def softmax_gradient(gradient: Tensor, y: Tensor, dim: int, _: torch.dtype) -> Tensor:
    gradient, y = in_compute_type(gradient, y)
    return y * (gradient - (gradient * y).sum(dim, keepdim=True))


@rewrites("glu")
def glu(x: Tensor, dim: int) -> Tensor:
    value, gate = x.chunk(2, dim)
    return value * torch.sigmoid(gate)
