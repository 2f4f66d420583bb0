"""Float64 stays float64 through `wrap`, in gradients too."""

import torch
import torch.nn.functional as F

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
