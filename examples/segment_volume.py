#!/usr/bin/env python3
"""Takes a NIfTI volume through a 3D U-Net to a label mask, with the whole process inside a memory budget.

Without arguments it makes up a CT scan of 512x512x300 voxels, and a U-Net whose random weights give meaningless labels.
With --window it takes sliding windows, as a network that was trained on patches needs.
"""

import argparse
import itertools
import math
import time
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np
import onnx
from nibabel.openers import Opener
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

import lowtide
from lowtide.sizes import format_bytes, parse_budget

FOLDER = Path(__file__).resolve().parent.parent / "build/examples/volume"
WIDTHS, CLASSES = (8, 16, 32), 4
SLACK = 16 * 2**20  # for what Python and nibabel allocate along the way


def make_unet() -> onnx.ModelProto:
    """Builds the U-Net without PyTorch, whose import alone would take half of the budget."""
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def add(operator: str, *inputs: str, **attributes: Sequence[int] | int) -> str:
        nodes.append(make_node(operator, inputs, [name := f"{operator}{len(nodes)}"], name, **attributes))
        return name

    def weight(*shape: int) -> str:
        values = random.normal(0, math.sqrt(2 / math.prod(shape[1:])), shape).astype(np.float32)
        weights.append(onnx.numpy_helper.from_array(values, name := f"weight{len(weights)}"))
        return name

    def block(x: str, channels: int, width: int) -> str:
        for inputs in (channels, width):
            x = add("Relu", add("Conv", x, weight(width, inputs, 3, 3, 3), pads=[1] * 6))
        return x

    x, skips = block("x", 1, WIDTHS[0]), []
    for narrow, wide in itertools.pairwise(WIDTHS):
        skips.append((x, narrow, wide))
        x = block(add("MaxPool", x, kernel_shape=[2] * 3, strides=[2] * 3), narrow, wide)
    for skip, narrow, wide in reversed(skips):
        x = add("ConvTranspose", x, weight(wide, narrow, 2, 2, 2), strides=[2] * 3)
        x = block(add("Concat", skip, x, axis=1), 2 * narrow, narrow)
    scores = add("Conv", x, weight(CLASSES, WIDTHS[0], 1, 1, 1))

    ports = [
        [make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, channels, "width", "height", "depth"])]
        for name, channels in (("x", 1), (scores, CLASSES))
    ]
    graph = make_graph(nodes, "unet", ports[0], ports[1], weights)
    return make_model(graph, opset_imports=[make_opsetid("", 18)], ir_version=10)


def write_scan(path: Path, shape: Sequence[int]) -> None:
    """A ball of soft tissue around one of bone, in Hounsfield units. A slice at a time, to stay within the budget."""
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(np.int16)
    header.set_sform(np.diag([0.7, 0.7, 1.5, 1]), "scanner")
    random = np.random.default_rng(0)
    x, y, z = (np.linspace(-1, 1, size) ** 2 for size in shape)
    with Opener(path, "wb") as file:
        header.write_to(file)
        for height in z:
            distance = x + y[:, None] + height
            tissue = np.select([distance < 0.1, distance < 0.8], [700, 40], -1000)
            file.write((tissue + random.integers(-20, 20, tissue.shape)).astype(np.int16).tobytes())


def peak_bytes() -> int:
    """The peak resident memory of this process. Unlike getrusage's figure, it does not start at the parent's peak."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def segment(arguments: argparse.Namespace) -> None:
    # Kept open, a compressed file is not decompressed from its start for each block.
    scan = nibabel.load(arguments.scan, keep_file_open=True)
    # In Python the budget covers only what lowtide allocates, so the interpreter and the mask are subtracted first.
    mask = np.empty(scan.shape, np.uint8, order="F")
    budget = max(arguments.budget - peak_bytes() - mask.nbytes - SLACK, 1)
    processing = {"mean": arguments.mean, "std": arguments.std, "pad_to": arguments.pad_to, "argmax": True}
    if arguments.window:
        processing |= {"window": arguments.window, "overlap": arguments.overlap}
    with lowtide.Session(arguments.model, budget=budget, spill_dir=arguments.spill_dir, **processing) as session:
        source, labels = session.get_inputs()[0], session.get_outputs()[0]
        if labels.type != "tensor(uint8)":
            raise SystemExit(f"{arguments.model}: its first output must have from 2 to 256 classes")
        session.run([labels.name], {source.name: scan}, out={labels.name: mask})
    nibabel.save(nibabel.Nifti1Image(mask, scan.affine), arguments.mask)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", type=Path, help="a .nii or .nii.gz file")
    parser.add_argument("--model", type=Path, help="an ONNX file with one input channel and up to 256 classes")
    parser.add_argument("--mask", type=Path, help="default: mask.nii.gz in the folder")
    parser.add_argument("--budget", type=parse_budget, default="512M", help="default: %(default)s")
    parser.add_argument("--spill-dir", type=Path)
    parser.add_argument("--mean", type=float, default=40, help="default: %(default)s")
    parser.add_argument("--std", type=float, default=400, help="default: %(default)s")
    parser.add_argument("--pad-to", type=int, default=2 ** (len(WIDTHS) - 1), help="default: %(default)s")
    parser.add_argument("--window", type=int, nargs=3, help="the size of a patch; by default, the whole scan at once")
    parser.add_argument("--overlap", type=float, default=0.5, help="of the windows; default: %(default)s")
    parser.add_argument("--shape", type=int, nargs=3, default=(512, 512, 300), help="of the made-up scan")
    parser.add_argument("--folder", type=Path, default=FOLDER, help="for what is made up")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    arguments.mask = arguments.mask or arguments.folder / "mask.nii.gz"
    if not arguments.model:
        arguments.model = arguments.folder / "unet.onnx"
        onnx.save(make_unet(), arguments.model)
    if not arguments.scan:
        arguments.scan = arguments.folder / "scan.nii"
        write_scan(arguments.scan, arguments.shape)
    if arguments.mask.exists() and arguments.mask.samefile(arguments.scan):
        raise SystemExit(f"{arguments.mask}: the mask would replace the scan")

    start = time.perf_counter()
    try:
        segment(arguments)
    except lowtide.Error as error:
        raise SystemExit(f"lowtide, with what Python and the mask leave of the budget: {error}") from None
    print(f"{arguments.mask}: {time.perf_counter() - start:.1f} s, and a peak of {format_bytes(peak_bytes())}")


if __name__ == "__main__":
    main()
