"""Quantisation-aware training, against PyTorch's own kernels."""

import pytest
import torch
from torch import nn
from torch.ao import quantization
from twins import compare, images, learn

from lowtide.torch import plan

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")

RANGES = {"both signs": (3, -1), "positive": (2, 1), "negative": (-2, -1), "zeros": (0, 0), "tiny": (1e-4, -3e-5)}
GRIDS = {
    "uint8": {"quant_min": 0, "quant_max": 255},
    "7 bits": {"quant_min": 0, "quant_max": 127},
    "symmetric uint8": {"quant_min": 0, "quant_max": 255, "qscheme": torch.per_tensor_symmetric},
    "int8 by channel": {
        "observer": quantization.MovingAveragePerChannelMinMaxObserver,
        "quant_min": -128,
        "quant_max": 127,
        "dtype": torch.qint8,
        "qscheme": torch.per_channel_symmetric,
    },
}


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
@pytest.mark.parametrize(("spread", "start"), RANGES.values(), ids=RANGES)
def test_an_observer_and_its_switches(grid, spread, start, divided):
    def scenario(net):
        seen = []
        for step, (observes, quantises) in enumerate([(1, 0), (1, 1), (1, 1), (0, 1)]):
            net.enable_observer(observes)
            net.enable_fake_quant(quantises)
            x = ((torch.rand(4, 3, 5) * spread + start) * (step + 1)).requires_grad_()
            seen += [learn(net, x), x.grad]
            seen += [net.scale.clone(), net.zero_point.clone()] if quantises else []  # until then they are undefined
        return seen

    net = compare(quantization.FusedMovingAvgObsFakeQuantize(**grid), scenario, tolerance=1e-6)
    assert not plan(net, torch.rand(4, 3, 5)).outside


def test_a_prepared_network_is_one_graph_from_its_first_call(divided):
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 2, 3)]
    model = nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub())
    model.qconfig = quantization.get_default_qat_qconfig("x86")

    def scenario(net):
        assert net is model or len(plan(net, images()).graphs) == 1
        torch.manual_seed(1)
        return [learn(net, images()) for _ in range(2)]

    model = quantization.prepare_qat(model)
    compare(model, scenario, tolerance=1e-2)
