#!/usr/bin/env python3
"""Finds the objects in a photograph with pretrained DETR in 128 MiB, and checks them against PyTorch's."""

import skimage.data
import torch
from pretrained import export_and_run, parse_arguments
from transformers import AutoImageProcessor, DetrForObjectDetection

MODEL = "facebook/detr-resnet-50"
LEAST_SCORE = 0.7
BOX_TOLERANCE = 1e-3  # as a share of the photograph's side


class LogitsAndBoxes(torch.nn.Module):
    def __init__(self, detector: torch.nn.Module) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        result = self.detector(pixel_values=image)
        return result.logits, result.pred_boxes


def objects(logits: torch.Tensor, boxes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Labels, scores and boxes. The last class stands for no object."""
    scores, labels = logits[0].softmax(-1)[:, :-1].max(-1)
    sure = scores > LEAST_SCORE
    return labels[sure], scores[sure], boxes[0][sure]


def main() -> None:
    arguments = parse_arguments(__doc__, "detr", "128M")
    detector = DetrForObjectDetection.from_pretrained(MODEL, attn_implementation="eager")
    network = LogitsAndBoxes(detector).eval()
    image = AutoImageProcessor.from_pretrained(MODEL)(skimage.data.coffee(), return_tensors="pt").pixel_values

    with torch.no_grad():
        expected_labels, _, expected_boxes = objects(*network(image))
    labels, scores, boxes = objects(*export_and_run(network, image, ["logits", "boxes"], arguments))

    for label, score, box in zip(labels.tolist(), scores, boxes, strict=True):
        print(
            f"{score:.3f}  {detector.config.id2label[label]:14} at", "({:.2f}, {:.2f}), {:.2f} by {:.2f}".format(*box)
        )
    if not (len(labels) and torch.equal(labels, expected_labels)):
        raise SystemExit(f"PyTorch finds {[detector.config.id2label[label] for label in expected_labels.tolist()]}")
    moved = (boxes - expected_boxes).abs().max()
    if moved > BOX_TOLERANCE:
        raise SystemExit(f"a box lies {moved:.1e} from PyTorch's")
    print(f"the same objects as PyTorch, with boxes within {moved:.0e}")


if __name__ == "__main__":
    main()
