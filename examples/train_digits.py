#!/usr/bin/env python3
"""Trains a small network on scikit-learn's digits in 8 MiB, and compares its accuracy with what PyTorch reaches."""

import argparse
import json
import subprocess

import numpy as np
import torch
from pretrained import parse_arguments
from safetensors.torch import load_file
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

import lowtide.torch

BATCH, EPOCHS, RATE = 32, 15, 0.003


def make_network() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]

    torch.manual_seed(0)
    head = [nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 4 * 4, 10)]
    return nn.Sequential(*block(1, 16), *block(16, 32), *head)


def train_with_pytorch(images: Tensor, labels: Tensor) -> nn.Module:
    network = make_network()
    optimizer = torch.optim.AdamW(network.parameters(), RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * -(-len(images) // BATCH))
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    return network


def train_with_lowtide(images: Tensor, labels: Tensor, arguments: argparse.Namespace) -> nn.Module:
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    lowtide.torch.export(make_network().train(), (images[:BATCH],), folder / "model.onnx")
    np.save(folder / "images.npy", images.numpy())
    np.save(folder / "labels.npy", labels.numpy())

    options = (
        f"--input images.npy --target labels.npy --loss cross-entropy --optimizer adamw --lr {RATE} --schedule cosine "
        f"--batch {BATCH} --epochs {EPOCHS} --shuffle --precision {arguments.precision} "
        "--save trained.safetensors --json"
    )
    command = [arguments.lowtide.resolve(), "train", "model.onnx", *options.split(), "--budget", arguments.budget]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise SystemExit(done.returncode)
    report = json.loads(done.stdout)
    print(f"{report['steps']} steps: loss from {report['losses'][0]:.3f} to {report['losses'][-1]:.3f}")
    print(f"planned peak {report['planned_bytes'] / 2**20:.1f} MiB, measured {report['peak_bytes'] / 2**20:.1f} MiB")

    network = make_network()
    network.load_state_dict(load_file(folder / "trained.safetensors"))
    return network


def accuracy(network: nn.Module, images: Tensor, labels: Tensor) -> float:
    with torch.no_grad():
        return float((network.eval()(images).argmax(1) == labels).float().mean())


def main() -> None:
    arguments = parse_arguments(__doc__, "digits", "8M")
    digits = load_digits()
    parts = train_test_split((digits.images[:, None] / 16).astype(np.float32), digits.target, random_state=0)
    images, test_images, labels, test_labels = map(torch.from_numpy, parts)

    found = accuracy(train_with_lowtide(images, labels, arguments), test_images, test_labels)
    expected = accuracy(train_with_pytorch(images, labels), test_images, test_labels)
    print(f"accuracy on {len(test_labels)} unseen digits: {found:.1%} (PyTorch {expected:.1%})")
    if found < expected - 0.01:  # the two runs shuffle and drop out with different random numbers
        raise SystemExit("that is less than PyTorch's")


if __name__ == "__main__":
    main()
