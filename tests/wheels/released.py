"""What the checks of the wheels in dist share."""

import os
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_node
from PIL import Image
from runner import ROOT, make_model

RUN_README = Path(__file__).with_name("run_readme.py")
FEATURES = "(1, 64, 150, 32, 32)"  # what the README's example of a session prints
ADVICE = "Run it through lowtide.torch.wrap"  # and that of explain

PICTURES = {
    "plain.png": {},
    "plain.jpg": {"subsampling": 0},
    "plain.webp": {"lossless": True},
    **{f"{way}.tif": {"compression": way} for way in ("tiff_lzw", "tiff_adobe_deflate", "jpeg", "zstd", "lzma")},
}


def wheel(platform):
    (found,) = (ROOT / "dist").glob(f"lowtide-*-py3-none-{platform}.whl")
    return found


def unpacked(platform, folder):
    """Returns the folders of the package and of the commands."""
    with zipfile.ZipFile(wheel(platform)) as archive:
        for member in archive.infolist():
            os.chmod(archive.extract(member, folder), member.external_attr >> 16)
    return folder / "lowtide", next(folder.glob("*.data/scripts"))


def call(*command, cwd, **settings):
    """Runs a command that knows nothing of the checkout, and returns what it printed."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "LOWTIDE"))}
    environment = kept | {name: str(value) for name, value in settings.items()}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_knows_every_format(run, folder):
    """`run` takes the command's arguments, and runs it in `folder`."""
    pixels = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    x = pixels.transpose(2, 0, 1)[None]
    onnx.save(make_model([make_node("Identity", ["x"], ["y"])], {"x": x}, ["y"]), folder / "copy.onnx")

    def copy(name, kind):
        run("run", "copy.onnx", "--input", name, "--output-dir", f"{name}.out", "--output-format", kind)
        return next((folder / f"{name}.out").iterdir())

    for name, options in PICTURES.items():
        Image.fromarray(pixels).save(folder / name, **options)
        np.testing.assert_array_equal(np.load(copy(name, "npy"))[0].transpose(1, 2, 0), Image.open(folder / name), name)
    for kind in ("png", "tiff"):
        np.savez_compressed(folder / f"{kind}.npz", x=x)
        np.testing.assert_array_equal(Image.open(copy(f"{kind}.npz", kind)), pixels, kind)
