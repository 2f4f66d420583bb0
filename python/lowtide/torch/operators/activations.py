"""Activation functions."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from lowtide.torch.operators.arithmetic import direct
from lowtide.torch.operators.builder import Builder, Unsupported, Value
from lowtide.torch.operators.table import rewrites, translates

for _op in ("Relu", "Sigmoid", "Tanh", "Mish", "Selu", "HardSwish"):
    translates(_op.lower())(direct(_op))
translates("leaky_relu")(lambda g, x, slope: g.op("LeakyRelu", x, alpha=float(slope)))
translates("hardsigmoid")(lambda g, x: g.op("HardSigmoid", x, alpha=1 / 6, beta=0.5))
translates("hardtanh")(lambda g, x, low, high: g.op("Clip", x, g.number(low), g.number(high)))
translates("relu6")(lambda g, x: g.op("Clip", x, g.number(0), g.number(6)))
translates("silu")(lambda g, x: g.op("Mul", x, g.op("Sigmoid", x)))
translates("celu")(lambda g, x, alpha: g.op("Celu", x, alpha=float(alpha)))
translates("log_sigmoid")(lambda g, x: g.op("Neg", g.op("Softplus", g.op("Neg", g.cast(x)))))


@translates("gelu")
def gelu(g: Builder, x: Value, *, approximate: str) -> str:
    return g.op("Gelu", x, approximate=approximate)


@translates("elu")
def elu(g: Builder, x: Value, alpha: float, scale: float, input_scale: float) -> str:
    y = g.op("Elu", g.times(x, input_scale), alpha=float(alpha * input_scale))
    return g.times(y, scale / input_scale) if input_scale == 1 else NotImplemented


@translates("prelu")
def prelu(g: Builder, x: Value, slope: Value) -> str:
    shape = [slope.example.numel(), *[1] * (x.rank - 2)] if x.rank else []
    return g.op("PRelu", g.cast(x), g.reshape(g.cast(slope), shape))


@translates("softplus")
def softplus(g: Builder, x: Value, beta: float, threshold: float) -> str:
    scaled = g.times(g.cast(x), beta)
    smooth = g.times(g.op("Softplus", scaled), 1 / beta)
    # From 17 on, the two agree in float32.
    return smooth if threshold >= 17 else g.op("Where", g.op("Greater", scaled, g.number(threshold)), g.cast(x), smooth)


@translates("rrelu")
def rrelu(g: Builder, x: Value, lower: float, upper: float, training: bool, generator: object) -> str:
    if generator is not None:
        raise Unsupported("random numbers cannot come from a torch.Generator", "leave the generator out")
    if not training:
        return g.op("LeakyRelu", x, alpha=(lower + upper) / 2)
    slope = g.op("RandomUniformLike", g.detach(x), low=float(lower), high=float(upper))
    return g.op("Where", g.op("Greater", x, g.number(0)), x, g.op("Mul", x, slope))


def _softmax(op: str) -> Callable[..., str]:
    return lambda g, x, dim, _: g.op(op, g.cast(x), axis=dim) if x.rank else NotImplemented


translates("softmax", "_softmax")(_softmax("Softmax"))
translates("log_softmax", "_log_softmax")(_softmax("LogSoftmax"))


@rewrites("glu")
def glu(x: Tensor, dim: int) -> Tensor:
    value, gate = x.chunk(2, dim)
    return value * torch.sigmoid(gate)
