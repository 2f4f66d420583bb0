"""The architectures of the training sweep, as their libraries build them, each with a batch and a loss.

The list was fixed before any of them ran through lowtide. One that fails stays on it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import diffusers
import monai
import segmentation_models_pytorch as smp
import timm
import torch
import torch.nn.functional as F
from monai.networks import nets
from monai.networks.nets import restormer
from torch import Tensor, nn
from torchvision import models

from .agreement import Job
from .zoo import picture

Shape = tuple[int, ...]
CLASSES = 5
BOXES = 3  # in each image
KEYPOINTS = 17

# ---- Losses ----


def heads_of(result: Any) -> list[Tensor]:
    """A network's main result and its auxiliary ones."""
    return [result] if isinstance(result, Tensor) else list(result.values() if isinstance(result, dict) else result)


def on_each_head(loss: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Any, Tensor], Tensor]:
    return lambda result, target: sum(loss(head, target) for head in heads_of(result))


def own_losses(losses: dict[str, Tensor], _target: None) -> Tensor:
    return sum(losses.values())


def sample_error(result: Any, target: Tensor) -> Tensor:
    return F.mse_loss(result.sample, target)


def labels_for(shape: Shape) -> Tensor:
    """Regions of each class, with one channel."""
    return picture((shape[0], CLASSES, *shape[2:])).argmax(1, keepdim=True)


# ---- torchvision and timm ----


def classifier(build: Callable[..., nn.Module], name: str, shape: Shape, **options: Any) -> Job:
    model = build(name, num_classes=CLASSES, **options)
    return Job(model, (picture(shape),), torch.randint(CLASSES, shape[:1]), on_each_head(F.cross_entropy))


def segmenter(name: str, shape: Shape, **options: Any) -> Job:
    model = models.get_model(name, weights_backbone=None, num_classes=CLASSES, **options)
    return Job(model, (picture(shape),), labels_for(shape)[:, 0], on_each_head(F.cross_entropy))


def objects_in(side: int) -> dict[str, Tensor]:
    corners, sizes = torch.rand(BOXES, 2) * side / 2, (0.15 + 0.3 * torch.rand(BOXES, 2)) * side
    points = corners[:, None] + torch.rand(BOXES, KEYPOINTS, 2) * sizes[:, None]
    return {
        "boxes": torch.cat([corners, corners + sizes], 1),
        "labels": torch.randint(1, CLASSES, (BOXES,)),
        "masks": (picture((1, BOXES, side, side))[0] > 0).to(torch.uint8),
        "keypoints": F.pad(points, (0, 1), value=1),
    }


def detector(name: str, shape: Shape, **options: Any) -> Job:
    side = shape[-1]
    sizes = {} if name.startswith("ssd") else {"min_size": side, "max_size": side}
    model = models.get_model(name, weights_backbone=None, num_classes=CLASSES, **sizes, **options)
    images = list(picture(shape).sigmoid())
    return Job(model, (images, [objects_in(side) for _ in images]), None, own_losses)


def flow(name: str, shape: Shape) -> Job:
    frames, motion = (picture(shape), picture(shape)), picture((shape[0], 2, *shape[2:]))
    return Job(models.get_model(name), frames, motion, on_each_head(F.l1_loss))


of_torchvision, of_timm = partial(classifier, models.get_model), partial(classifier, timm.create_model)

# ---- MONAI and segmentation_models_pytorch ----


def medical_segmenter(name: str, shape: Shape, **options: Any) -> Job:
    loss = monai.losses.DiceCELoss(to_onehot_y=True, softmax=True)
    return Job(getattr(nets, name)(**options), (picture(shape),), labels_for(shape), on_each_head(loss))


def registration(name: str, shape: Shape) -> Job:
    similarity, bending = monai.losses.LocalNormalizedCrossCorrelationLoss(), monai.losses.BendingEnergyLoss(False)
    moving, fixed = picture(shape), picture(shape)
    return Job(getattr(nets, name)(), (moving, fixed), fixed, lambda y, to: similarity(y[0], to) + bending(y[1]))


def medical_quantiser(name: str, shape: Shape, **options: Any) -> Job:
    x = picture(shape)
    return Job(getattr(nets, name)(**options), (x,), x.clone(), lambda y, to: F.l1_loss(y[0], to) + y[1])


def restorer(name: str, shape: Shape, **options: Any) -> Job:
    loss = monai.losses.SSIMLoss(len(shape) - 2)
    return Job(getattr(restormer, name)(**options), (picture(shape),), picture(shape), loss)


def of_smp(name: str, shape: Shape, encoder: str, loss: str = "DiceLoss", **options: Any) -> Job:
    model = getattr(smp, name)(encoder, encoder_weights=None, classes=CLASSES, **options)
    return Job(model, (picture(shape),), labels_for(shape)[:, 0], getattr(smp.losses, loss)("multiclass"))


# ---- diffusers ----


def autoencoder(name: str, shape: Shape, **options: Any) -> Job:
    def loss(result: Any, target: Tensor) -> Tensor:
        commitment = getattr(result, "commit_loss", None)
        return sample_error(result, target) + (0 if commitment is None else commitment.mean())

    x = picture(shape)
    return Job(getattr(diffusers, name)(**options), (x,), x.clone(), loss)


def denoiser_inputs(shape: Shape, options: dict[str, Any]) -> tuple[Tensor, ...]:
    """The noisy sample, its time steps, and the prompt's tokens if the network takes any."""
    prompt = [torch.randn(shape[0], 77, options["cross_attention_dim"])] if "cross_attention_dim" in options else []
    return picture(shape), torch.randint(1000, shape[:1]), *prompt


def denoiser(name: str, shape: Shape, **options: Any) -> Job:
    return Job(getattr(diffusers, name)(**options), denoiser_inputs(shape, options), torch.randn(shape), sample_error)


def controller(name: str, shape: Shape, **options: Any) -> Job:
    def loss(result: Any, _target: None) -> Tensor:
        return sum((y - 1).square().mean() for y in (*result.down_block_res_samples, result.mid_block_res_sample))

    hint = picture((shape[0], 3, 8 * shape[2], 8 * shape[3]))
    return Job(getattr(diffusers, name)(**options), (*denoiser_inputs(shape, options), hint), None, loss)


def entry(make: Callable[..., Job], name: str, *shape: int, **options: Any) -> tuple[str, partial[Job]]:
    return name, partial(make, name, shape, **options)


VOLUMES = {"spatial_dims": 3, "in_channels": 1, "out_channels": CLASSES}
LATENT = {"block_out_channels": (32, 64, 128, 128), "cross_attention_dim": 64, "layers_per_block": 1}
CODER = {
    "block_out_channels": (32, 64, 128),
    "down_block_types": ("DownEncoderBlock2D",) * 3,
    "up_block_types": ("UpDecoderBlock2D",) * 3,
}
# With thousands of proposals, rounding decides which of them are sampled. Of these few, all are.
FEW_BOXES = {"rpn_pre_nms_top_n_train": 16, "rpn_post_nms_top_n_train": 24}

LIBRARIES = {
    "torchvision": [
        entry(detector, "fasterrcnn_mobilenet_v3_large_fpn", 2, 3, 512, 512, **FEW_BOXES),
        entry(detector, "maskrcnn_resnet50_fpn", 1, 3, 384, 384, **FEW_BOXES),
        entry(detector, "keypointrcnn_resnet50_fpn", 1, 3, 384, 384, **FEW_BOXES),
        entry(detector, "retinanet_resnet50_fpn_v2", 1, 3, 448, 448),
        entry(detector, "fcos_resnet50_fpn", 1, 3, 448, 448),
        entry(detector, "ssd300_vgg16", 2, 3, 300, 300),
        entry(detector, "ssdlite320_mobilenet_v3_large", 8, 3, 320, 320),
        entry(segmenter, "deeplabv3_resnet50", 2, 3, 192, 192, aux_loss=True),
        entry(segmenter, "lraspp_mobilenet_v3_large", 4, 3, 384, 384),
        entry(of_torchvision, "r2plus1d_18", 1, 3, 8, 112, 112),
        entry(of_torchvision, "s3d", 1, 3, 16, 224, 224),
        entry(of_torchvision, "swin3d_t", 1, 3, 16, 112, 112),
        entry(of_torchvision, "mvit_v2_s", 1, 3, 16, 224, 224),
        entry(flow, "raft_small", 1, 3, 256, 320),
        entry(of_torchvision, "googlenet", 12, 3, 224, 224, init_weights=True),
        entry(of_torchvision, "densenet121", 6, 3, 224, 224),
        entry(of_torchvision, "efficientnet_b0", 8, 3, 224, 224),
        entry(of_torchvision, "shufflenet_v2_x1_0", 24, 3, 224, 224),
    ],
    "timm": [
        entry(of_timm, "convnextv2_atto", 12, 3, 224, 224),
        entry(of_timm, "eca_nfnet_l0", 6, 3, 224, 224),
        entry(of_timm, "resnest14d", 8, 3, 224, 224),
        entry(of_timm, "hrnet_w18_small", 12, 3, 224, 224),
        entry(of_timm, "ghostnetv2_100", 12, 3, 224, 224),
        entry(of_timm, "repvgg_a0", 16, 3, 224, 224),
        entry(of_timm, "mobilevit_xxs", 8, 3, 256, 256),
        entry(of_timm, "efficientvit_b0", 24, 3, 224, 224),
        entry(of_timm, "coatnet_nano_rw_224", 4, 3, 224, 224),
        entry(of_timm, "edgenext_xx_small", 16, 3, 256, 256),
        entry(of_timm, "focalnet_tiny_srf", 4, 3, 224, 224),
        entry(of_timm, "poolformer_s12", 8, 3, 224, 224),
        entry(of_timm, "halonet26t", 6, 3, 256, 256),
        entry(of_timm, "swinv2_tiny_window8_256", 3, 3, 256, 256),
        entry(of_timm, "vit_tiny_patch16_224", 16, 3, 224, 224),
    ],
    "MONAI": [
        entry(
            medical_segmenter,
            "UNet",
            *(2, 1, 96, 96, 96),
            **VOLUMES,
            channels=(16, 32, 64, 128, 256),
            strides=(2, 2, 2, 2),
            num_res_units=2,
        ),
        entry(
            medical_segmenter,
            "DynUNet",
            *(1, 1, 64, 64, 64),
            **VOLUMES,
            kernel_size=(3, 3, 3, 3),
            strides=(1, 2, 2, 2),
            upsample_kernel_size=(2, 2, 2),
            filters=(16, 32, 64, 128),
        ),
        entry(medical_segmenter, "SegResNet", 1, 1, 80, 80, 80, **VOLUMES),
        entry(
            medical_segmenter,
            "AttentionUnet",
            *(1, 1, 64, 64, 64),
            **VOLUMES,
            channels=(16, 32, 64, 128),
            strides=(2, 2, 2),
        ),
        entry(medical_segmenter, "VNet", 1, 1, 48, 48, 48, **VOLUMES),
        entry(
            medical_segmenter,
            "BasicUNetPlusPlus",
            *(1, 1, 48, 48, 48),
            **VOLUMES,
            features=(16, 16, 32, 64, 128, 16),
            deep_supervision=True,
        ),
        entry(medical_segmenter, "HighResNet", 1, 1, 32, 32, 32, **VOLUMES),
        entry(medical_segmenter, "SwinUNETR", 1, 1, 32, 64, 64, **VOLUMES, feature_size=12),
        entry(medical_segmenter, "MedNeXt", 1, 1, 32, 48, 48, **VOLUMES, init_filters=16),
        entry(registration, "VoxelMorph", 1, 1, 64, 64, 64),
        entry(
            medical_quantiser,
            "VQVAE",
            *(2, 1, 64, 64, 64),
            **VOLUMES | {"out_channels": 1},
            channels=(32, 32, 64),
            num_res_channels=(32, 32, 64),
        ),
        entry(restorer, "Restormer", 1, 3, 128, 128, dim=24),
    ],
    "diffusers": [
        entry(autoencoder, "AutoencoderKL", 1, 3, 192, 192, **CODER),
        entry(autoencoder, "VQModel", 1, 3, 192, 192, **CODER),
        entry(autoencoder, "AutoencoderTiny", 1, 3, 256, 256),
        entry(
            autoencoder,
            "AutoencoderDC",
            *(1, 3, 192, 192),
            encoder_block_types=("ResBlock", "ResBlock", "EfficientViTBlock"),
            decoder_block_types=("ResBlock", "ResBlock", "EfficientViTBlock"),
            encoder_block_out_channels=(32, 64, 128),
            decoder_block_out_channels=(32, 64, 128),
            encoder_layers_per_block=(1, 1, 1),
            decoder_layers_per_block=(1, 1, 1),
            encoder_qkv_multiscales=((), (), (5,)),
            decoder_qkv_multiscales=((), (), (5,)),
        ),
        entry(
            autoencoder,
            "AutoencoderKLCogVideoX",
            *(1, 3, 9, 64, 64),
            block_out_channels=(32, 32, 64, 64),
            layers_per_block=1,
        ),
        entry(autoencoder, "AutoencoderKLWan", 1, 3, 5, 96, 96, base_dim=16, num_res_blocks=1),
        entry(
            autoencoder,
            "AutoencoderOobleck",
            *(1, 2, 65536),
            encoder_hidden_size=16,
            decoder_channels=16,
            decoder_input_channels=8,
        ),
        entry(denoiser, "UNet2DModel", 4, 3, 64, 64, block_out_channels=(32, 64, 128, 128)),
        entry(denoiser, "UNet2DConditionModel", 8, 4, 32, 32, **LATENT),
        entry(denoiser, "UNet3DConditionModel", 1, 4, 4, 32, 32, **LATENT, attention_head_dim=32),
        entry(controller, "ControlNetModel", 4, 4, 32, 32, **LATENT),
    ],
    "segmentation_models_pytorch": [
        entry(of_smp, "Unet", 4, 3, 256, 256, encoder="resnet18", decoder_attention_type="scse"),
        entry(of_smp, "UnetPlusPlus", 4, 3, 256, 256, encoder="mobilenet_v2", loss="JaccardLoss"),
        entry(of_smp, "FPN", 4, 3, 256, 256, encoder="efficientnet-b0"),
        entry(of_smp, "PSPNet", 4, 3, 320, 320, encoder="se_resnext50_32x4d", loss="FocalLoss"),
        entry(of_smp, "DeepLabV3Plus", 4, 3, 256, 256, encoder="timm-skresnet18"),
        entry(of_smp, "Linknet", 4, 3, 256, 256, encoder="dpn68", loss="TverskyLoss"),
        entry(of_smp, "MAnet", 4, 3, 256, 256, encoder="mobileone_s0"),
        entry(of_smp, "PAN", 4, 3, 320, 320, encoder="tu-regnety_004"),
        entry(of_smp, "UPerNet", 2, 3, 224, 224, encoder="tu-res2net50_48w_2s"),
        entry(of_smp, "Segformer", 4, 3, 256, 256, encoder="mit_b0"),
    ],
}
JOBS = {name: build for entries in LIBRARIES.values() for name, build in entries}
