"""Float64 stays float64 through `wrap`, in gradients too."""

import torch
import torch.nn.functional as F
from torchvision.ops import roi_align

import lowtide.torch


class Mixed(torch.nn.Module):
    def forward(self, x, filters, y):
        return F.conv2d(x, filters, stride=2).tanh() @ x[..., :3, :], y.exp()


def test_gradients_of_float64_inputs_have_its_precision():
    torch.manual_seed(0)
    inputs = [torch.randn(1, 2, 7, 7).double(), torch.randn(2, 2, 3, 3).double(), torch.randn(5)]
    slopes = [torch.randn(1, 2, 3, 7, dtype=torch.float64), torch.randn(5)]
    inputs = [tensor.requires_grad_() for tensor in inputs]
    want = torch.autograd.grad(Mixed()(*inputs), inputs, slopes)
    got = torch.autograd.grad(lowtide.torch.wrap(Mixed())(*inputs), inputs, slopes)
    torch.testing.assert_close(got[:2], want[:2], rtol=1e-12, atol=1e-12)
    torch.testing.assert_close(got[2], want[2])


class Copies(torch.nn.Module):
    """One use of each primitive that has a gradient of its own."""

    def forward(self, x):
        return (
            x[..., ::2],
            F.pad(x, (2, 3, 1, 2), "reflect"),
            F.max_pool2d(x, 3, 2),
            F.avg_pool2d(x, 3, 2),
            F.interpolate(x, size=(11, 5), mode="bicubic"),
            F.conv_transpose2d(x, x[..., :3, :3].transpose(0, 1), stride=2),
            F.fold(x.flatten(2)[:, [0, 1, 0, 1]], (8, 8), 2),
            F.grid_sample(x, x.permute(0, 2, 3, 1).sin()),
            roi_align(x, [x.new_tensor([[0.5, 1, 4.5, 5]])], 3),
            x.cumsum(2).prod(3),
            x.softmax(3).topk(3).values,
        )


def test_every_gradient_has_that_precision():
    torch.manual_seed(0)
    x = torch.randn(1, 2, 7, 7, dtype=torch.float64, requires_grad=True)
    for want, got in zip(Copies()(x), lowtide.torch.wrap(Copies())(x), strict=True):
        slope = torch.randn_like(want)
        gradients = (torch.autograd.grad(y, x, slope, retain_graph=True) for y in (got, want))
        torch.testing.assert_close(*gradients, rtol=1e-11, atol=1e-11)
