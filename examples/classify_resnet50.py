#!/usr/bin/env python3
"""Classifies a photograph with pretrained ResNet-50 in 32 MiB, and checks the five best classes against PyTorch's."""

import skimage.data
import timm
import torch
from PIL import Image
from pretrained import export_and_run, parse_arguments


def main() -> None:
    arguments = parse_arguments(__doc__, "resnet50", "32M")
    network = timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    image = prepare(Image.fromarray(skimage.data.chelsea()))[None]

    with torch.no_grad():
        expected = network(image)[0].softmax(0).topk(5)
    found = export_and_run(network, image, ["logits"], arguments)[0][0].softmax(0).topk(5)

    names = timm.data.ImageNetInfo()
    for label, score, reference in zip(found.indices.tolist(), found.values, expected.values, strict=True):
        print(f"{score:.5f} (PyTorch {reference:.5f})  {names.index_to_description(label)}")
    agreed = 5 if arguments.precision == "fp32" else 1  # the runners-up are close enough for 16 bits to reorder them
    if not torch.equal(found.indices[:agreed], expected.indices[:agreed]):
        raise SystemExit(f"PyTorch's five best classes are {expected.indices.tolist()}")
    print("the same five classes as PyTorch" if agreed == 5 else "the same best class as PyTorch")


if __name__ == "__main__":
    main()
