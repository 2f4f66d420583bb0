"""torchvision's convolutional architectures, with random weights that behave as trained ones do.

As they are initialised, many would pass any comparison: their activations fade to nothing, or a scale of 1e-6 hides
every block. Others amplify rounding until no two programs agree.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision import models

from .cases import Failure, worst_error

FAMILIES = {"classification": models, "segmentation": models.segmentation, "video": models.video}
TRANSFORMERS = ("vit_", "swin", "mvit_")
CLIP_FRAMES = 16
LEAST_RESPONSE = 1e-2  # the least that the output must move when the input changes, measured as errors are

FAMILY_OF = {
    name: family
    for family, module in FAMILIES.items()
    for name in models.list_models(module)
    if not name.startswith(TRANSFORMERS)
}


def parameter_count(name: str) -> int:
    return models.get_model_weights(name).DEFAULT.meta["num_params"]


def input_shape(name: str) -> tuple[int, ...]:
    """One sample, of the size that the architecture's default weights were published for."""
    preset = models.get_model_weights(name).DEFAULT.transforms()
    side = preset.resize_size[0] if FAMILY_OF[name] == "segmentation" else preset.crop_size[0]
    return (1, 3, CLIP_FRAMES, side, side) if FAMILY_OF[name] == "video" else (1, 3, side, side)


def picture(shape: tuple[int, ...]) -> Tensor:
    """Noise at every scale. White noise alone would average out, and look the same to every deep layer."""
    mode = ("linear", "bilinear", "trilinear")[len(shape) - 3]
    octaves = [torch.randn(*shape[:2], *(-(-size // 4**octave) for size in shape[2:])) for octave in range(4)]
    return torch.stack([F.interpolate(noise, shape[2:], mode=mode) for noise in octaves]).sum(0) / 1.5


def fit_statistics(norm: nn.Module, inputs: tuple[Tensor]) -> None:
    channels = inputs[0].transpose(0, 1).flatten(1)
    if channels.shape[1] == 1:  # after global pooling, one sample has no spread
        norm.running_var.fill_(channels.square().mean())
        return
    variance, mean = torch.var_mean(channels, 1)
    norm.running_mean.copy_(mean)
    norm.running_var.copy_(variance + 0.1 * variance.mean())  # a channel that is quiet here may not be on other inputs


def fit_scale(layer: nn.Module, _inputs: tuple[Tensor], output: Tensor) -> Tensor:
    """Scales a layer, whose bias is zero so far, to outputs of unit size, and gives it a bias."""
    scale = output.square().mean().rsqrt() if output.any() else 1  # every unit of a narrow squeeze-excite may be off
    layer.weight *= scale
    if layer.bias is None:
        return output * scale
    layer.bias.normal_(0, 0.1)
    trailing_axes = 0 if isinstance(layer, nn.Linear) else output.dim() - 2
    return output * scale + layer.bias.view(-1, *[1] * trailing_axes)


@torch.no_grad()
def calibrate(model: nn.Module, sample: Tensor) -> Tensor:
    """Fits each layer to what reaches it, in one pass, and returns the output for the sample."""
    hooks = []
    for layer in model.modules():
        if hasattr(layer, "layer_scale"):
            layer.layer_scale.uniform_(0.2, 0.6)
        if isinstance(layer, nn.modules.batchnorm._BatchNorm | nn.LayerNorm):
            layer.weight.uniform_(0.5, 1)
            layer.bias.uniform_(0, 1)  # with half of all units off, each layer would multiply rounding errors by 1.2
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            hooks.append(layer.register_forward_pre_hook(fit_statistics))
        if isinstance(layer, nn.modules.conv._ConvNd | nn.Linear):
            if layer.bias is not None:
                layer.bias.zero_()
            hooks.append(layer.register_forward_hook(fit_scale))
    output = model(sample)
    for hook in hooks:
        hook.remove()
    return output


def construct(name: str) -> nn.Module:
    if FAMILY_OF[name] == "segmentation":
        model = models.get_model(name, weights_backbone=None)
        model.register_forward_hook(lambda _model, _inputs, outputs: outputs["out"])
        return model
    options = {"aux_logits": False, "init_weights": False} if name in ("googlenet", "inception_v3") else {}
    return models.get_model(name, **options)


@torch.no_grad()
def build(name: str) -> tuple[nn.Module, Tensor, Tensor]:
    """The network in eval mode, an input that it was not calibrated on, and its output."""
    torch.manual_seed(0)
    model, shape = construct(name).eval(), input_shape(name)
    other_output = calibrate(model, picture(shape))
    sample = picture(shape)
    output = model(sample)
    response = worst_error({"output": output.numpy()}, {"output": other_output.numpy()})
    if not response >= LEAST_RESPONSE:
        raise Failure(f"another input moves the output by only {response:.0e}, so a comparison would mean nothing")
    return model, sample, output
