"""ATen's operators in ONNX's terms. Importing a family enters its operators in the table."""

from . import (  # noqa: F401
    activations,
    arithmetic,
    creation,
    functions,
    indexing,
    losses,
    normalisation,
    products,
    quantisation,
    random,
    recurrent,
    reductions,
    resampling,
    shapes,
    spectra,
    windows,
)
from .table import COMPLEX, REWRITES, TRANSLATIONS

__all__ = ["COMPLEX", "REWRITES", "TRANSLATIONS"]
