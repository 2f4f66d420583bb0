#!/usr/bin/env python3
"""Marks what moves in a video, while ffmpeg decodes it into one pipe and encodes the result from another.

The video may be a file of any length, or whatever else ffmpeg opens. Without one it takes ffmpeg's test pattern.
"""

import argparse
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import lowtide
import lowtide.torch
from lowtide.sizes import format_bytes

FOLDER = Path(__file__).resolve().parent.parent / "build/examples/motion"
FFMPEG = ["ffmpeg", "-loglevel", "error", "-nostdin", "-y"]
RATE = 25


class Highlighter(nn.Module):
    """Two 3D convolutions, whose filters are set by hand. It is written for whole clips, with no state of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.change = nn.Conv3d(3, 3, 3, padding=1, padding_mode="replicate", groups=3, bias=False)
        self.linger = nn.Conv3d(3, 1, 5, padding=2, bias=False)
        self.change.weight.data[:] = torch.tensor([-1.0, 0.0, 1.0]).view(3, 1, 1) / 9
        self.linger.weight.data[:] = 8 / 375

    def forward(self, clip: Tensor) -> Tensor:
        moving = self.linger(self.change(clip).abs()).clamp(0, 1)
        grey = 0.4 * clip.mean(1, keepdim=True)
        return (255 * (grey + moving * (clip - grey))).round().to(torch.uint8)


def frames_from(pipe: IO[bytes], height: int, width: int) -> Iterator[NDArray[np.uint8]]:
    while frame := pipe.read(height * width * 3):
        yield np.frombuffer(frame, np.uint8).reshape(1, 1, height, width, 3)


def highlight(stream: lowtide.Stream, source: list[str], result: Path, height: int, width: int) -> int:
    """Returns the number of frames."""
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-r", str(RATE)]
    count = 0
    with (
        subprocess.Popen([*FFMPEG, *source, *raw, "-"], stdout=subprocess.PIPE) as decoder,
        subprocess.Popen([*FFMPEG, *raw, "-i", "-", "-pix_fmt", "yuv420p", result], stdin=subprocess.PIPE) as encoder,
    ):
        assert decoder.stdout
        assert encoder.stdin
        for frame in frames_from(decoder.stdout, height, width):
            encoder.stdin.write(stream.push({"clip": frame})[0].tobytes())
            count += 1
        encoder.stdin.write(stream.flush()[0].tobytes())
    if decoder.returncode or encoder.returncode:
        raise SystemExit("ffmpeg failed")
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", nargs="?")
    parser.add_argument("--size", type=int, nargs=2, default=(640, 360), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--budget", default="64M")
    parser.add_argument("--folder", type=Path, default=FOLDER, help="for motion.onnx and motion.mp4")
    args = parser.parse_args()
    (width, height), model, result = args.size, args.folder / "motion.onnx", args.folder / "motion.mp4"

    args.folder.mkdir(parents=True, exist_ok=True)
    any_length = ({2: torch.export.Dim.AUTO},)
    lowtide.torch.export(Highlighter().eval(), (torch.empty(1, 3, 8, height, width),), model, dynamic_shapes=any_length)

    source = ["-i", args.video] if args.video else ["-f", "lavfi", "-i", "testsrc2=duration=4"]
    session = lowtide.Session(model, budget=args.budget, layout="channels-last", scale=1 / 255)
    with session.stream({"clip": (1, 1, height, width, 3)}, axis=1, dtype=np.uint8) as stream:
        count = highlight(stream, source, result, height, width)
        print(f"{result}: {count} frames in {format_bytes(stream.planned_bytes)}, each {stream.delay} frames late")


if __name__ == "__main__":
    main()
