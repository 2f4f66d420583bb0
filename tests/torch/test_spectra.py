"""torch.stft and the uses of its complex result are captured, and other uses of complex tensors are not."""

import pytest
import torch
from torch import nn
from twins import Function, compare, in_one_graph, learn

from lowtide.torch import CaptureError, wrap


def transform(x, **options):
    return torch.stft(x, **({"n_fft": 16, "window": torch.hann_window(16), "return_complex": True} | options))


def check(body, shape=(2, 100)):
    def scenario(net):
        x = torch.randn(shape, requires_grad=True)
        return learn(net, x), x.grad

    compare(Function(lambda self, x: body(self.slope(x)), slope=nn.PReLU()), scenario)


@pytest.mark.filterwarnings("ignore:.*(window|return_complex).*")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hop_length": 7, "center": False},
        {"win_length": 11, "window": torch.hamming_window(11), "pad_mode": "constant"},
        {"win_length": 9, "window": None, "normalized": True},
        {"n_fft": 15, "window": torch.hann_window(15), "onesided": False},
    ],
    ids=lambda options: ",".join(options),
)
@pytest.mark.parametrize("shape", [(100,), (2, 100)])
def test_every_option_means_what_it_does_in_pytorch(shape, options):
    check(lambda x: torch.view_as_real(transform(x, **options)), shape)


@pytest.mark.filterwarnings("ignore:.*return_complex.*")
@pytest.mark.parametrize(
    "body",
    [
        lambda x: transform(x, return_complex=False),
        lambda x: transform(x).abs(),
        lambda x: (z := transform(x)).real * z.imag,
        lambda x: transform(x).reshape(1, 2, 9, -1)[..., 1:-1:2].transpose(-1, 1).abs(),
        lambda x: transform(x).permute(2, 0, 1).contiguous().unsqueeze(-1).imag,
        lambda x: transform(x).detach().abs() * x.mean(),
        lambda x: transform(x * 0).abs(),
        lambda x: transform(x * 1e-24).abs() * 1e24,
        lambda x: transform(x * 1e24).abs() * 1e-24,
        lambda x: transform(x)[-1, :, 3].abs(),
    ],
)
def test_a_spectrum_can_be_rearranged_and_made_real(body):
    check(body)


@pytest.mark.parametrize(
    "body",
    [
        transform,
        lambda x: (transform(x) * 2).abs(),
        lambda x: transform(x).conj().imag,
        lambda x: transform(x).view(torch.float64),
        lambda x: torch.complex(x, x).abs(),
    ],
)
def test_other_uses_of_complex_tensors_are_left_to_pytorch(body, every_segment):
    model, x = Function(lambda self, x: body(x * 2)), torch.rand(2, 100)
    with pytest.raises(CaptureError, match="complex"):
        in_one_graph(model)(x)
    torch.testing.assert_close(wrap(model)(x), model(x))
