"""The model that comes with the package, for a first trial."""

from pathlib import Path


def demo_model() -> Path:
    """The file of a 3D video network with random weights. Its input `clip` has the shape (1, 3, 150, 128, 128)."""
    package = Path(__file__).resolve().parent
    installed = package / "video3d.onnx"
    return installed if installed.exists() else package.parent.parent / "examples" / installed.name
