"""Whole networks train through wrap as they do in PyTorch. bench/wrap.py does the same at full size."""

import copy

import pytest
import torch
from sampling import first_cases
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import FrozenBatchNorm2d
from twins import assert_same, gradients_of

from bench.networks import WORKLOADS
from bench.wrap import verdict_on
from lowtide.torch import wrap

SMALL_SHAPES = {
    "video3d": [(1, 3, 12, 16, 16)],
    "towers3d": [(2, 5, 16, 8, 8)] * 4,
    "encdec": [(2, 3, 32, 32)],
    "tracker": [(2, 3, 95, 95), (2, 3, 71, 71), (2, 5, 300)],
    "separator": [(2, 1, 2, 3, 32, 32), (2, 1, 128, 256)],
}


@pytest.mark.parametrize("name", first_cases(SMALL_SHAPES))
def test_a_reference_network_gets_its_gradients_and_statistics(name):
    torch.manual_seed(0)
    verdict = verdict_on(WORKLOADS[name].network(), [torch.rand(s) for s in SMALL_SHAPES[name]], "2G")
    assert verdict.share <= 1, verdict


def test_faster_r_cnn_trains_with_a_wrapped_backbone():
    torch.manual_seed(0)
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, norm_layer=FrozenBatchNorm2d)
    few = {"rpn_post_nms_top_n_train": 8, "box_batch_size_per_image": 8}
    plain = FasterRCNN(backbone, num_classes=3, min_size=64, max_size=96, **few)
    model = copy.deepcopy(plain)
    model.backbone = wrap(model.backbone, "64M")
    pictures = [torch.rand(3, 64, 80), torch.rand(3, 64, 64)]
    targets = [{"boxes": torch.tensor([[5.0, 8, 40, 50]]), "labels": torch.tensor([label])} for label in (1, 2)]
    seen = []
    for net in (model, plain):
        torch.manual_seed(1)
        losses = net(pictures, targets)
        sum(losses.values()).backward()
        seen.append((losses, gradients_of(net), list(net.state_dict()), net.backbone.out_channels))
    assert_same(*seen, tolerance=2e-3)
