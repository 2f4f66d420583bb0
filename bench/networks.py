"""The six reference networks, as their users write them in PyTorch.

Each is a case in which a user ran out of memory. Weights are random but seeded, and
normalisation statistics are calibrated, so activations have realistic magnitudes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def conv_bn(c_in: int, c_out: int, k: int, stride: int = 1, pad: int = 0, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(c_in, c_out, k, stride, pad, dilation, bias=False), nn.BatchNorm2d(c_out))


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module, activation: nn.Module) -> None:
        super().__init__()
        self.body, self.shortcut, self.activation = body, shortcut, activation

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.body(x) + self.shortcut(x))


def basic_block(c_in: int, c_out: int, stride: int, act: Callable[[], nn.Module], dilation: int = 1) -> Residual:
    body = nn.Sequential(
        conv_bn(c_in, c_out, 3, stride, dilation, dilation), act(), conv_bn(c_out, c_out, 3, 1, dilation, dilation)
    )
    same = stride == 1 and c_in == c_out
    return Residual(body, nn.Identity() if same else conv_bn(c_in, c_out, 1, stride), act())


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def leaky() -> nn.Module:
    return nn.LeakyReLU(0.2, inplace=True)


class Video3d(nn.Module):
    """Temporally dilated 3D convolutions over a 150-frame clip, meant for a phone."""

    def __init__(self) -> None:
        super().__init__()

        def stage(c_in: int, c_out: int, k: int) -> list[nn.Module]:
            conv = nn.Conv3d(c_in, c_out, (3, k, k), padding=(4, k // 2, k // 2), dilation=(4, 1, 1))
            return [conv, nn.BatchNorm3d(c_out), relu()]

        halve = nn.MaxPool3d((1, 2, 2))
        self.features = nn.Sequential(*stage(3, 16, 5), halve, *stage(16, 32, 3), *stage(32, 64, 3), halve)

    def forward(self, clip: Tensor) -> Tensor:
        return self.features(clip)


class Towers3d(nn.Module):
    """Four 3D towers with instance normalisation, joined to regress one value."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()

        def convs(*channels: int) -> nn.Sequential:
            layers: list[nn.Module] = []
            for a, b in pairwise(channels):
                layers += [nn.Conv3d(a, b, 3, padding=1, bias=False), nn.InstanceNorm3d(b), nn.LeakyReLU(inplace=True)]
            return nn.Sequential(*layers)

        w = width
        self.towers = nn.ModuleList(
            nn.Sequential(convs(5, w, w), nn.AvgPool3d(2), convs(w, 2 * w, 2 * w)) for _ in range(4)
        )
        self.trunk = nn.Sequential(
            convs(8 * w, 16 * w, 16 * w), nn.AvgPool3d(2),
            convs(16 * w, 16 * w, 16 * w), nn.AvgPool3d(2),
            convs(16 * w, 32 * w, 32 * w),
        )  # fmt: skip
        self.regress = nn.Linear(32 * w, 1)

    def forward(self, a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
        joined = torch.cat([tower(patch) for tower, patch in zip(self.towers, (a, b, c, d), strict=True)], 1)
        return self.regress(self.trunk(joined).mean(4).mean(3).mean(2))


class EncoderDecoder(nn.Module):
    """A residual encoder and a deep decoder of 5x5 convolutions that rebuilds the image."""

    def __init__(self) -> None:
        super().__init__()
        encoder: list[nn.Module] = [conv_bn(3, 64, 7, 2, 3), leaky()]
        for a, b in pairwise((64, 64, 128, 256, 512)):
            encoder += [basic_block(a, b, 1 if a == b else 2, leaky), basic_block(b, b, 1, leaky)]
        decoder: list[nn.Module] = []
        for (a, b), depth in zip(pairwise((512, 256, 128, 128, 64)), (3, 5, 7, 9), strict=True):
            decoder.append(nn.Upsample(scale_factor=2, mode="bilinear"))
            for i in range(depth):
                conv = nn.Conv2d(b if i else a, b, 5, padding=2, bias=False)
                nn.init.kaiming_normal_(conv.weight, a=0.2)
                decoder += [conv, leaky()]
        self.encoder = nn.Sequential(*encoder)
        self.decoder = nn.Sequential(*decoder, nn.Conv2d(64, 3, 5, padding=2), nn.Tanh())

    def forward(self, image: Tensor) -> Tensor:
        return self.decoder(self.encoder(image))


class Correlation(nn.Module):
    """Slides each sample's template features over its own search features, channel by channel."""

    def __init__(self, c_out: int) -> None:
        super().__init__()
        self.template = nn.Sequential(conv_bn(256, 256, 3), relu())
        self.search = nn.Sequential(conv_bn(256, 256, 3), relu())
        self.head = nn.Sequential(conv_bn(256, 256, 1), relu(), nn.Conv2d(256, c_out, 1))

    def forward(self, template: Tensor, search: Tensor) -> Tensor:
        z, x = self.template(template), self.search(search)
        n, c = z.shape[:2]
        score = F.conv2d(x.reshape(1, n * c, *x.shape[2:]), z.reshape(n * c, 1, *z.shape[2:]), groups=n * c)
        return self.head(score.reshape(n, c, *score.shape[2:]))


class Tracker(nn.Module):
    """A Siamese tracker: dilated ResNet-50, three proposal heads, and attention over a sentence."""

    def __init__(self) -> None:
        super().__init__()

        def bottleneck(c_in: int, c: int, stride: int, pad: int, dilation: int, shortcut: nn.Module) -> Residual:
            body = nn.Sequential(
                conv_bn(c_in, c, 1), relu(), conv_bn(c, c, 3, stride, pad, dilation), relu(), conv_bn(c, 4 * c, 1)
            )
            nn.init.constant_(body[-1][1].weight, 0.25)
            return Residual(body, shortcut, relu())

        def stage(c_in: int, c: int, blocks: int, entry: tuple[int, int, int], dilation: int) -> nn.Sequential:
            shortcut = conv_bn(c_in, 4 * c, 1) if c_in == c else conv_bn(c_in, 4 * c, 3, *entry)
            rest = (bottleneck(4 * c, c, 1, dilation, dilation, nn.Identity()) for _ in range(blocks - 1))
            return nn.Sequential(bottleneck(c_in, c, *entry, shortcut), *rest)

        self.stem = nn.Sequential(conv_bn(3, 64, 7, 2), relu(), nn.MaxPool2d(3, 2, 1), stage(64, 64, 3, (1, 1, 1), 1))
        self.stages = nn.ModuleList(
            [stage(256, 128, 4, (2, 0, 1), 1), stage(512, 256, 6, (1, 1, 1), 2), stage(1024, 512, 3, (1, 2, 2), 4)]
        )
        self.necks = nn.ModuleList(conv_bn(c, 256, 1) for c in (512, 1024, 2048))
        self.classify = nn.ModuleList(Correlation(10) for _ in range(3))
        self.locate = nn.ModuleList(Correlation(20) for _ in range(3))
        self.words = nn.Sequential(
            nn.Conv1d(300, 300, 2), nn.ReLU(), nn.Unflatten(1, (1, 300)), nn.MaxPool2d(2), nn.Flatten(1, 2)
        )
        self.word_features, self.pixel_features = nn.Linear(150, 512), nn.Linear(256, 512)
        self.attention = nn.Transformer(512, 8, 1, 1, 2048, dropout=0.0, batch_first=True)
        self.constraint = nn.Linear(1024, 1)

    def pyramid(self, image: Tensor) -> list[Tensor]:
        x, levels = self.stem(image), []
        for stage, neck in zip(self.stages, self.necks, strict=True):
            x = stage(x)
            levels.append(neck(x))
        return levels

    def forward(self, template: Tensor, search: Tensor, sentence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        zs = [z[:, :, 4:11, 4:11] for z in self.pyramid(template)]
        xs = self.pyramid(search)
        classes = sum(head(z, x) for head, z, x in zip(self.classify, zs, xs, strict=True)) / 3
        boxes = sum(head(z, x) for head, z, x in zip(self.locate, zs, xs, strict=True)) / 3
        words = self.attention.encoder(self.word_features(self.words(sentence.transpose(1, 2)).transpose(1, 2)))
        pixels = self.attention.decoder(self.pixel_features(xs[-1].flatten(2).transpose(1, 2)), words)
        return classes, boxes, self.constraint(torch.cat([words.mean(1), pixels.mean(1)], 1))


class Separator(nn.Module):
    """Audio-visual source separation. Python loops feed a dilated ResNet-18 three frames at a time."""

    def __init__(self, features: int = 16) -> None:
        super().__init__()
        vision: list[nn.Module] = [conv_bn(3, 64, 7, 2, 3), relu(), nn.MaxPool2d(3, 2, 1)]
        for (a, b), stride, dilation in zip(pairwise((64, 64, 128, 256, 512)), (1, 2, 1, 1), (1, 1, 2, 4), strict=True):
            vision += [basic_block(a, b, stride, relu, dilation), basic_block(b, b, 1, relu, dilation)]
        self.vision = nn.Sequential(*vision, nn.Conv2d(512, features, 3, padding=1))
        widths = (64, 128, 256, 512, 512, 512, 512)
        self.down = nn.ModuleList(nn.Sequential(conv_bn(a, b, 4, 2, 1), leaky()) for a, b in pairwise((1, *widths)))
        skips = widths[-2::-1]
        self.up = nn.ModuleList(
            nn.Sequential(nn.ConvTranspose2d(a, b, 4, 2, 1, bias=False), nn.BatchNorm2d(b), relu())
            for a, b in zip((widths[-1], *(2 * w for w in skips[:-1])), skips, strict=True)
        )
        self.masks = nn.ConvTranspose2d(2 * widths[0], features, 4, 2, 1)

    def forward(self, frames: Tensor, spectrogram: Tensor) -> tuple[Tensor, Tensor]:
        seen = torch.stack([torch.stack([self.vision(clip).amax(0) for clip in sample]) for sample in frames])
        x, skips = spectrogram, []
        for down in self.down:
            x = down(x)
            skips.append(x)
        for up, skip in zip(self.up, skips[-2::-1], strict=True):
            x = torch.cat([up(x), skip], 1)
        return seen.amax((3, 4)), self.masks(x)


class Detector(nn.Module):
    """torchvision's Faster R-CNN (ResNet-50 FPN) on one photograph; output sizes depend on the data."""

    def __init__(self) -> None:
        super().__init__()
        from torchvision.models.detection import fasterrcnn_resnet50_fpn
        from torchvision.models.resnet import Bottleneck

        self.net = fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None)
        for block in self.net.modules():
            if isinstance(block, Bottleneck):
                nn.init.constant_(block.bn3.weight, 0.25)
        # Spread the scores out, as training would, so that their order is not a matter of rounding.
        nn.init.normal_(self.net.rpn.head.cls_logits.weight, std=0.1)
        nn.init.normal_(self.net.roi_heads.box_predictor.cls_score.weight, std=0.1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if self.training:  # calibration only: detection in training mode needs targets
            return self.net.backbone(self.net.transform([image])[0].tensors)
        found = self.net([image])[0]
        return found["boxes"], found["labels"], found["scores"]


@dataclass(frozen=True)
class Workload:
    network: Callable[[], nn.Module]
    inputs: dict[str, tuple[int, ...]]
    outputs: tuple[str, ...]

    def build(self) -> tuple[nn.Module, tuple[Tensor, ...]]:
        """The network in eval mode, and its example inputs."""
        torch.manual_seed(0)
        model = self.network()
        example = tuple(torch.rand(shape) for shape in self.inputs.values())
        calibrate(model, example)
        return model.eval(), example


def as_tuple(result: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


def calibrate(model: nn.Module, example: tuple[Tensor, ...]) -> None:
    norms = [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    if not norms:
        return
    for norm in norms:
        norm.momentum = None
    with torch.no_grad():
        model.train()(*example)
    for norm in norms:
        norm.momentum = 0.1


WORKLOADS = {
    "video3d": Workload(Video3d, {"clip": (1, 3, 150, 128, 128)}, ("features",)),
    "towers3d": Workload(Towers3d, dict.fromkeys("abcd", (16, 5, 32, 32, 32)), ("value",)),
    "encdec": Workload(EncoderDecoder, {"image": (2, 3, 240, 320)}, ("rebuilt",)),
    "tracker": Workload(
        Tracker,
        {"template": (4, 3, 127, 127), "search": (4, 3, 255, 255), "sentence": (4, 21, 300)},
        ("classes", "boxes", "constraint"),
    ),
    "separator": Workload(
        Separator, {"frames": (10, 2, 3, 3, 224, 224), "spectrogram": (10, 1, 256, 256)}, ("seen", "masks")
    ),
    "detector": Workload(Detector, {"image": (3, 800, 1216)}, ("boxes", "labels", "scores")),
}
