#!/usr/bin/env python3
"""Quantises pretrained ResNet-50 with ONNX Runtime, and checks its best class on photographs."""

import numpy as np
import onnxruntime
import skimage.data
import timm
import torch
from onnxruntime import quantization
from PIL import Image
from pretrained import export, parse_arguments, run

CALIBRATION = ("astronaut", "hubble_deep_field", "immunohistochemistry", "retina", "brick", "grass", "coins")
PHOTOGRAPHS = ("chelsea", "coffee", "rocket", "camera", "clock")


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, images: list[torch.Tensor]) -> None:
        self.feeds = ({"image": image.numpy()} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def main() -> None:
    arguments = parse_arguments(__doc__, "resnet50-int8", "16M")
    network = timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    images = {
        name: prepare(Image.fromarray(getattr(skimage.data, name)()).convert("RGB"))[None]
        for name in CALIBRATION + PHOTOGRAPHS
    }
    model = export(network, images["chelsea"], ["logits"], arguments.folder)
    calibration, unsigned = Calibration([images[name] for name in CALIBRATION]), quantization.QuantType.QUInt8
    quantization.quantize_static(model, model, calibration, per_channel=True, activation_type=unsigned)

    # Quantising itself may change a class, so the file is also run one float operator at a time.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    literal = onnxruntime.InferenceSession(model, options)
    describe, wrong = timm.data.ImageNetInfo().index_to_description, []
    for name in PHOTOGRAPHS:
        with torch.no_grad():
            original = int(network(images[name]).argmax())
        quantised = int(literal.run(None, {"image": images[name].numpy()})[0].argmax())
        found = int(run(model, images[name], ["logits"], arguments)[0].argmax())
        print(f"{name}: {describe(found)}" + ("" if found == original else f"; in float32 {describe(original)}"))
        if found not in (original, quantised):
            wrong.append(name)
    if wrong:
        raise SystemExit(f"the best class is neither PyTorch's nor ONNX Runtime's for {', '.join(wrong)}")
    print("every best class that quantising keeps is kept")


if __name__ == "__main__":
    main()
