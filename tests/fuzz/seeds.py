"""Writes the fuzzers' first inputs into FOLDER/FORMAT: the project's files, and the models of its tests.

usage: seeds.py FOLDER
"""

import itertools
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))

import numpy as np
import onnx
import onnx.parser
import test_onnx_nodes as nodes
import training
from runner import ROOT
from safetensors.numpy import save_file
from uncommon_nodes import UNCOMMON, uncommon_node

LARGEST_NODE_TEST = 4096
TYPES = ["?", "u1", "<i2", ">i4", "<u8", "<f2", "<f4", ">f8"]
SHAPES = [(), (0, 2), (7,), (3, 5), (3, 2, 4), (1, 3, 2, 2), (1, 2) * 4]


def node_tests():
    """One for each set of operators. Inputs after the first become weights, as they are in real models."""
    seen = set()
    for name, model in nodes.node_models().items():
        operators = frozenset(nodes.operators_of(model.graph))
        if operators in seen:
            continue
        for key, array in list(nodes.read_tensors(name, "input", model.graph.input).items())[1:]:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, key))
        del model.graph.input[1:]
        if model.ByteSize() <= LARGEST_NODE_TEST:
            seen.add(operators)
            yield name, model


def uncommon_models():
    """The operators that have no node tests, and a model with strings, maps, blocked channels and metadata."""
    for operator in UNCOMMON:
        model = min((uncommon_node(operator, seed).model for seed in range(4)), key=lambda each: each.ByteSize())
        yield operator, model
    classifier = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18], metadata_props: ["key": "value"]>
        classifier (float[1, 1, 2, 2] x) => (string[] label, seq(map(string, float)) scores)
            <float[8, 1, 1, 1] w = {1, 2, 3, 4, 5, 6, 7, 8}, string[2] names = {"a", "b"}> {
            a = com.microsoft.nchwc.Conv<activation="Relu">(x, w)
            b = com.microsoft.nchwc.GlobalMaxPool(a)
            c = com.microsoft.nchwc.ReorderOutput<channels=2>(b)
            rows = Flatten(c)
            best = ArgMax<axis=1>(rows)
            label = ai.onnx.ml.ArrayFeatureExtractor(names, best)
            scores = ai.onnx.ml.ZipMap<classlabels_strings=["a", "b"]>(rows) }"""
    )
    yield "classifier", classifier


def write_models(folder):
    shutil.copy(ROOT / "tests/cli/checkpoint_v1/model.onnx", folder)
    for name, model in [*node_tests(), *uncommon_models(), ("segmenter", training.segmenter(4, width=2))]:
        onnx.save(model, folder / name)
    external = training.perceptron()
    for weight in external.graph.initializer:
        onnx.external_data_helper.set_external_data(weight, "data", 0, len(weight.raw_data))
        weight.ClearField("raw_data")
    onnx.save(external, folder / "external")


def write_arrays(folder):
    for number, (dtype, shape) in enumerate(itertools.product(TYPES, SHAPES)):
        with open(folder / str(number), "wb") as file:
            np.lib.format.write_array(file, np.ones(shape, dtype, order="CF"[number % 2]), (1 + number % 3, 0))


def write_tensors(folder):
    shutil.copy(ROOT / "tests/cli/checkpoint_v1/checkpoint.safetensors", folder)
    save_file(training.perceptron_weights(), folder / "weights", {"format": "pt", "é\n": '"😀"'})
    save_file({dtype: np.ones((2, 1), dtype[-2:]) for dtype in TYPES}, folder / "types")


if __name__ == "__main__":
    for kind, write in {"onnx": write_models, "npy": write_arrays, "safetensors": write_tensors}.items():
        place = Path(sys.argv[1], kind)
        place.mkdir(parents=True, exist_ok=True)
        write(place)
