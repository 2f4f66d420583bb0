"""Makes an OpInfo for what PyTorch's own list lacks."""

from functools import partial

import torch
from torch.testing._internal.common_dtype import floating_types_and
from torch.testing._internal.opinfo.core import OpInfo, SampleInput


def operator(name, function, *shapes, kind=OpInfo, dtypes=None, low=-9, high=9):
    """An OpInfo with one sample, in which `function` gets a random tensor of each shape."""

    def samples(op, device, dtype, requires_grad, **_):
        make = partial(torch.testing.make_tensor, device=device, dtype=dtype, requires_grad=requires_grad)
        yield SampleInput(*(make(shape, low=low, high=high) for shape in shapes))

    dtypes = dtypes or floating_types_and(torch.float16, torch.bfloat16)
    return kind(name, op=function, dtypes=dtypes, sample_inputs_func=samples)
