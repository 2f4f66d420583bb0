#!/usr/bin/env python3
"""Trains a 3D denoiser with an ordinary PyTorch loop, inside a budget. Under torchrun the processes share the work."""

import argparse
import os
import resource

import torch
from torch import Tensor, nn

import lowtide.torch


def make_network(width: int = 32) -> nn.Module:
    def block(inputs: int) -> list[nn.Module]:
        return [nn.Conv3d(inputs, width, 3, padding=1, bias=False), nn.BatchNorm3d(width), nn.ReLU()]

    torch.manual_seed(0)
    return nn.Sequential(*block(1), *block(width), *block(width), nn.Conv3d(width, 1, 1))


def smooth_volume(side: int) -> Tensor:
    return nn.functional.interpolate(torch.randn(1, 1, 6, 6, 6), size=(side,) * 3, mode="trilinear")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="128M", help="or 'none', for plain PyTorch")
    parser.add_argument("--side", type=int, default=80)
    parser.add_argument("--steps", type=int, default=10)
    arguments = parser.parse_args()

    net = make_network()
    if arguments.budget != "none":
        net = lowtide.torch.wrap(net, arguments.budget)
    if distributed := "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
        torch.manual_seed(1 + torch.distributed.get_rank())
        net = nn.parallel.DistributedDataParallel(net)

    optimizer = torch.optim.Adam(net.parameters(), 3e-3)
    for step in range(arguments.steps):
        clean = smooth_volume(arguments.side)
        loss = nn.functional.mse_loss(net(clean + 0.5 * torch.randn_like(clean)), clean)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step + 1}: loss {loss.item():.4f}")
    print(f"peak of the process, PyTorch included: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MiB")
    if distributed:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
