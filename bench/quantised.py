"""Measures models that ONNX Runtime has quantised, and writes the table of docs/quantisation.md."""

from __future__ import annotations

import argparse
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import onnxruntime as ort
from onnxruntime import quantization

from . import measure, pages, sections, tables
from .cases import CACHE, ROOT, Arrays, creating, load_arrays, save_arrays
from .machine import NOT_MEASURED, describe_machine, machines_text
from .measure import Figures
from .performance import has_failure

RESULTS = ROOT / "bench/results/quantised.json"
PAGE = ROOT / "docs/quantisation.md"
HEADER = ("Network", "Run by", "Peak, MiB", "Peak vs fp32", "Time, ms", "Time vs fp32", "Error")
TITLES = {"fp32": "lowtide, fp32", "int8": "lowtide, int8", "onnxruntime": "ONNX Runtime, int8"}
ROUNDS = 3

# ONNX Runtime is fastest on x86 with unsigned activations, and its quantiser's default is signed ones.
SIGNED, UNSIGNED = quantization.QuantType.QInt8, quantization.QuantType.QUInt8


class Batches(quantization.CalibrationDataReader):
    def __init__(self, batches: Iterable[Arrays]) -> None:
        self.batches = iter(batches)

    def get_next(self) -> Arrays | None:
        return next(self.batches, None)


def run_literally(model: Path, inputs: Arrays) -> Arrays:
    """Runs the model in ONNX Runtime without fusion: each operator in float32, between dequantising and quantising."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def fold_batch_norms(source: Path, result: Path) -> None:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(result)
    ort.InferenceSession(source, options)


def quantised_case(source: Path, activations: quantization.QuantType) -> Path:
    case = CACHE / "quantised" / source.name
    if not case.exists():
        with creating(case) as folder:
            inputs, model = load_arrays(source / "inputs"), folder / "model.onnx"
            shutil.copytree(source / "inputs", folder / "inputs")
            fold_batch_norms(source / "model.onnx", model)
            quantization.quantize_static(model, model, Batches([inputs]), per_channel=True, activation_type=activations)
            save_arrays(folder / "expected", run_literally(model, inputs))
    return case


def float_case(name: str) -> Path:
    from .export import reference_case, torchvision_case

    return torchvision_case(name) if name in sections.CLASSIFIERS else reference_case(name)


NETWORKS = {"video3d": SIGNED, "resnet50": UNSIGNED, "mobilenet_v3_large": UNSIGNED}


def compare(name: str, effort: float) -> Figures:
    """The runtimes are timed in turns, so that a slow spell of the machine falls on all of them."""
    source = float_case(name)
    case, runs = quantised_case(source, NETWORKS[name]), sections.runs_in(effort, source)
    runners: dict[str, Callable[[], Figures]] = {
        "fp32": lambda: sections.steady(measure.run(source, "--repeat", 1 + runs)),
        "int8": lambda: sections.steady(measure.run(case, "--repeat", 1 + runs)),
        "onnxruntime": lambda: measure.peer("onnxruntime", case, runs),
    }
    rounds = [{key: run() for key, run in runners.items()} for _ in range(ROUNDS)]
    return {key: min((found[key] for found in rounds), key=lambda figures: figures["seconds"]) for key in runners}


def rows_of(name: str, figures: Figures) -> tables.Rows:
    def cells(found: Figures) -> list[str]:
        memory, time = (f"{found[key] / figures['fp32'][key]:.2f}" for key in ("peak_bytes", "seconds"))
        milliseconds, error = f"{1000 * found['seconds']:.1f}", found["error"]
        return [pages.mib(found["peak_bytes"]), memory, milliseconds, time, pages.error_text(error) if error else "0"]

    if "failure" in figures:
        return [[name, *tables.failed(figures)]]
    return tables.under(name, [[title, *cells(figures[key])] for key, title in TITLES.items()])


def write_page(results: Figures) -> None:
    runs = results["runs"]
    rows = [row for name in NETWORKS if name in runs for row in rows_of(name, runs[name])]
    table = pages.table(HEADER, rows) if rows else NOT_MEASURED
    pages.fill(PAGE, {"machine": machines_text(results), "runs": table})


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.quantised", description=__doc__)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help=", ".join(NETWORKS))
    parser.add_argument("--effort", type=float, default=1, help="about the seconds that each timing takes")
    args = parser.parse_args()
    if unknown := set(args.networks) - set(NETWORKS):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")

    machine, results = {"machine": describe_machine()}, pages.load_results(RESULTS)
    found = {name: sections.attempt(compare, name, args.effort) | machine for name in args.networks or NETWORKS}
    results["runs"] = results.get("runs", {}) | found
    pages.save_results(RESULTS, results)
    write_page(results)
    return int(has_failure(found))


if __name__ == "__main__":
    sys.exit(main())
