"""Times a folder of photographs through ResNet-50, and a gigapixel slide through a U-Net.

`--prepare` only makes the files, which stay in the cache. Each figure is printed as a line of JSON.
"""

from __future__ import annotations

import argparse
import json
import resource
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from . import measure
from .cases import CACHE, MIB, Failure, creating, scratch
from .measure import THREADS, Figures

PHOTOGRAPHS = 200
MEAN, STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)
RESIZE, CROP = 256, 224
ROUNDS = 2

TILE, KINDS_OF_TILE = 256, 61
SLIDES = {"gigapixel": (32000, 32000), "a tenth of its rows": (3200, 32000), "a tenth, square": (10120, 10120)}
SLIDE_BUDGET = 128 * MIB


def scene(height: int, width: int, random: np.random.Generator) -> Image.Image:
    """Detail at several scales, so that it compresses about as a photograph does."""
    layers = [
        Image.fromarray(random.integers(0, 256, (height // step + 2, width // step + 2, 3), np.uint8)).resize(
            (width, height), Image.Resampling.BILINEAR
        )
        for step in (64, 12, 3)
    ]
    return Image.blend(Image.blend(layers[0], layers[1], 0.3), layers[2], 0.15)


def cached(name: str, make: Callable[[Path], None]) -> Path:
    case = CACHE / "pictures" / name
    if not case.exists():
        with creating(case) as folder:
            make(folder)
    return case


def export(model: Any, side: int, path: Path, dynamic: bool) -> None:
    import torch

    axes = {"x": {2: "height", 3: "width"}} if dynamic else None
    x = torch.rand(1, 3, side, side)
    torch.onnx.export(model.eval(), (x,), path, input_names=["x"], output_names=["y"], dynamic_axes=axes, dynamo=False)


# ---- Photographs ----


def make_photographs(folder: Path) -> None:
    """They have the sizes of ImageNet's, and hardly any two have the same."""
    import torch
    import torchvision

    torch.manual_seed(0)
    export(torchvision.models.resnet50(), CROP, folder / "model.onnx", dynamic=False)
    (folder / "photos").mkdir()
    random = np.random.default_rng(0)
    for number in range(PHOTOGRAPHS):
        height, width = random.permutation([random.integers(300, 420), random.integers(460, 640)])
        scene(int(height), int(width), random).save(folder / f"photos/{number}.jpg", quality=90)


def prepared(path: Path) -> np.ndarray:
    image = Image.open(path).convert("RGB")
    width, height = (RESIZE * side // min(image.size) for side in image.size)
    left, top = round((width - CROP) / 2), round((height - CROP) / 2)
    image = image.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + CROP, top + CROP))
    return np.ascontiguousarray(((np.asarray(image, np.float32) / 255 - MEAN) / STD).transpose(2, 0, 1)[None])


def run_peer(case: Path, results: Path) -> None:
    """The loop that a user would write. Its time leaves out Python's start and the imports."""
    import onnxruntime

    start = time.perf_counter()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(case / "model.onnx", options)
    for path in sorted((case / "photos").iterdir()):
        (results / path.stem).mkdir()
        np.save(results / path.stem / "y.npy", session.run(None, {"x": prepared(path)})[0])
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print(json.dumps({"wall_seconds": time.perf_counter() - start, "peak_bytes": 1024 * int(peak.split()[1])}))


def time_photographs(case: Path) -> Iterator[Figures]:
    """The two take turns, each with a new process and a new folder for its results."""
    options = "--resize", RESIZE, "--crop", CROP, "--mean", ",".join(map(str, MEAN)), "--std", ",".join(map(str, STD))
    for _ in range(ROUNDS):
        with scratch() as ours, scratch() as theirs:
            peer = json.loads(measure.output_of(sys.executable, "-m", "bench.pictures", "--peer", theirs))
            own = measure.lowtide(
                "run", case / "model.onnx", "--input", case / "photos", "--output-dir", ours, *options
            )
            found, expected = ([np.load(top / f"{i}/y.npy") for i in range(PHOTOGRAPHS)] for top in (ours, theirs))
        error = float(np.abs(np.subtract(found, expected)).max() / np.abs(expected).max())
        yield {"name": "Pillow and ONNX Runtime", **peer}
        yield {"name": "lowtide", "error": error, **{key: own[key] for key in peer}}


# ---- Slides ----


def narrow_unet() -> Any:
    import torch
    from torch import nn

    def block(inputs: int, outputs: int) -> nn.Module:
        first, second = nn.Conv2d(inputs, outputs, 3, padding=1), nn.Conv2d(outputs, outputs, 3, padding=1)
        return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

    class Level(nn.Module):
        def __init__(self, inputs: int, width: int, below: int) -> None:
            super().__init__()
            inner = Level(width, 2 * width, below - 1) if below > 1 else block(width, 2 * width)
            self.down, self.up = block(inputs, width), block(2 * width, width)
            self.inner = nn.Sequential(nn.MaxPool2d(2), inner, nn.ConvTranspose2d(2 * width, width, 2, 2))

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            x = self.down(x)
            return self.up(torch.cat([x, self.inner(x)], 1))

    torch.manual_seed(0)
    model = nn.Sequential(Level(3, 4, 2), nn.Conv2d(4, 3, 1))
    with torch.no_grad():  # Random weights would give every pixel the same class.
        model[1].bias -= model(as_tensor(np.asarray(scene(TILE, TILE, np.random.default_rng(0))))).mean((0, 2, 3))
    return model


def as_tensor(pixels: np.ndarray) -> Any:
    import torch

    return torch.from_numpy(pixels / np.float32(255)).permute(2, 0, 1)[None]


def make_slides(folder: Path) -> None:
    """Tiles of JPEG, as scanners write them. A few are used over and over, which a reader cannot tell."""
    import imagecodecs
    import tifffile

    export(narrow_unet(), TILE, folder / "model.onnx", dynamic=True)
    random = np.random.default_rng(0)
    tiles = [imagecodecs.jpeg_encode(np.asarray(scene(TILE, TILE, random)), level=80) for _ in range(KINDS_OF_TILE)]
    for name, (height, width) in SLIDES.items():
        data = (bytes(tiles[i % KINDS_OF_TILE]) for i in range(-(-height // TILE) * -(-width // TILE)))
        storage = {"tile": (TILE, TILE), "compression": "jpeg", "photometric": "ycbcr", "bigtiff": True}
        tifffile.imwrite(folder / f"{name}.tif", data, shape=(height, width, 3), dtype=np.uint8, **storage)


def read_tiles(path: Path, row: int, column: int) -> np.ndarray:
    """The 3 by 3 tiles around one."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first

        def tile(y: int, x: int) -> np.ndarray:
            index = y * -(-page.imagewidth // TILE) + x
            file.filehandle.seek(page.dataoffsets[index])
            data = file.filehandle.read(page.databytecounts[index])
            return page.decode(data, index)[0][0]

        return np.vstack([np.hstack([tile(row + y, column + x) for x in (-1, 0, 1)]) for y in (-1, 0, 1)])


def processor_seconds() -> float:
    """The user and system time of the child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_slides(case: Path) -> Iterator[Figures]:
    """One tile near the far corner is compared with PyTorch's labels."""
    for name, (height, width) in SLIDES.items():
        slide, place = case / f"{name}.tif", (height // TILE - 2, width // TILE - 2)
        with scratch() as folder:
            options = "--output-dir", folder, "--output-format", "tiff", "--argmax", "--budget", SLIDE_BUDGET
            before = processor_seconds()
            own = measure.lowtide("run", case / "model.onnx", "--input", slide, *options)
            own["processor_seconds"] = processor_seconds() - before
            found, size = read_tiles(folder / "y.tif", *place)[..., 0], (folder / "y.tif").stat().st_size
        if not own["peak_bytes"] <= own["planned_bytes"] <= SLIDE_BUDGET:
            raise Failure(f"the promise was broken: {own}")
        expected = narrow_unet()(as_tensor(read_tiles(slide, *place)))[0].argmax(0).numpy()
        agreement = float((found == expected)[TILE:-TILE, TILE:-TILE].mean())
        figures = {
            key: own[key] for key in ("wall_seconds", "processor_seconds", "peak_bytes", "planned_bytes", "spill_bytes")
        }
        yield {"name": name, **figures, "output_bytes": size, "agreement": agreement}


PARTS = {"photographs": (make_photographs, time_photographs), "slides": (make_slides, time_slides)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.pictures", description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        return run_peer(cached("photographs", make_photographs), arguments.peer)
    for name in [arguments.only] if arguments.only else PARTS:
        make, timed = PARTS[name]
        case = cached(name, make)
        for figures in () if arguments.prepare else timed(case):
            print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
