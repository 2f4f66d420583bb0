"""Whole networks of the kinds that people train, made small, against PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from exported import Function, compare, differences, noise
from torch import nn
from torchvision import models, ops
from torchvision.models import _utils, convnext, mobilenetv3, resnet, segmentation, video


def residual_pyramid():
    """The parts of a detector's backbone: frozen BatchNorm, a dict of levels, and RoI align."""
    stages = [resnet.BasicBlock(3, 3, norm_layer=ops.FrozenBatchNorm2d), nn.Conv2d(3, 6, 3, 2)]
    body = _utils.IntermediateLayerGetter(nn.Sequential(*stages), {"0": "fine", "1": "coarse"})
    pyramid = ops.FeaturePyramidNetwork([3, 6], 4, ops.feature_pyramid_network.LastLevelMaxPool())

    def forward(body, pyramid, x):
        levels = pyramid(body(x))
        return levels, ops.roi_align(levels["fine"], torch.tensor([[1, 0.5, 1, 7, 9.5]]), 2, aligned=True)

    return Function(forward, body, pyramid), (2, 3, 12, 10)


def mobile_segmenter():
    block = mobilenetv3.InvertedResidual(
        mobilenetv3.InvertedResidualConfig(8, 3, 16, 8, True, "HS", 1, 2, 1), nn.BatchNorm2d
    )
    body = _utils.IntermediateLayerGetter(nn.Sequential(nn.Conv2d(3, 8, 3, 2), block), {"0": "low", "1": "high"})
    return segmentation.LRASPP(body, 8, 8, 3, 4), (2, 3, 16, 16)


def dense_net():
    return models.DenseNet(4, (2, 1), 8, num_classes=3), (3, 3, 32, 32)


def conv_next():
    return models.ConvNeXt([convnext.CNBlockConfig(4, None, 2)], layer_scale=1, num_classes=3), (2, 3, 16, 16)


def shifted_windows():
    return models.SwinTransformer([2, 2], 4, [2], [2], [3, 3], stochastic_depth_prob=0, num_classes=3), (1, 3, 10, 10)


def video_block():
    return video.resnet.BasicBlock(4, 4, video.resnet.Conv2Plus1D), (2, 4, 3, 6, 6)


def u_net():
    def forward(down, up, last, x):
        y = up(down(x))
        y = F.pad(y, [0, x.size(3) - y.size(3), 0, x.size(2) - y.size(2)])
        return last(torch.cat([x, y], 1))

    down = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(2, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.SiLU(inplace=True))
    last = nn.Sequential(nn.Conv2d(4, 4, 1), nn.PixelShuffle(2))
    return Function(forward, down, nn.ConvTranspose2d(4, 2, 2, 2), last), (2, 2, 9, 7)


def vocoder():
    up = nn.utils.parametrizations.weight_norm(nn.ConvTranspose1d(4, 2, 4, 2, 1))
    return nn.Sequential(up, nn.LeakyReLU(0.1), nn.Conv1d(2, 1, 3, dilation=3, padding=3), nn.Tanh()), (2, 4, 10)


def recurrent():
    return nn.LSTM(4, 3, batch_first=True), (2, 2, 4)


NETWORKS = [
    residual_pyramid,
    mobile_segmenter,
    dense_net,
    conv_next,
    shifted_windows,
    video_block,
    u_net,
    vocoder,
    recurrent,
]


@pytest.mark.parametrize(
    ("network", "training"), [(network, True) for network in NETWORKS] + [(mobile_segmenter, False)]
)
def test_network_matches_pytorch(network, training, tmp_path):
    torch.manual_seed(0)
    model, shape = network()
    assert differences(compare(model.train(training), (noise(*shape),), tmp_path), 5e-4) == {}
