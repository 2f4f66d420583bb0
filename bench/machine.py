"""Describes the machine and the programs that a figure was measured with."""

from __future__ import annotations

import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from . import measure
from .cases import ROOT
from .measure import Figures

NOT_MEASURED = "Not measured."
PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "torch": "PyTorch"}


def describe_machine(peers: Iterable[str] = PEERS) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    processor = facts.get("model name", platform.machine())
    if "cpu family" in facts:  # a virtual machine's name for its processor may say little
        processor += f" (family {facts['cpu family']}, model {facts['model']})"
    instructions = measure.lowtide("plan", ROOT / "examples/video3d.onnx")["instruction_set"].upper()
    programs = [measure.output_of(measure.LOWTIDE, "--version").strip()]
    programs += [f"{PEERS[package]} {version(package)}" for package in peers]
    return f"{processor}, {instructions}, {measure.THREADS} threads, {platform.system()}; {', '.join(programs)}."


def machines_text(results: Figures) -> str:
    """Describes the machines. Sections may have been measured on different ones, and the page must then say which."""
    parts: dict[str, list[str]] = {}
    for title, section in results.items():
        for name, figures in section.items():
            parts.setdefault(figures["machine"], []).append(f"{title} of {name}")
    if len(parts) > 1:
        return "\n".join(f"- {machine} For {', '.join(names)}." for machine, names in parts.items())
    return next(iter(parts), NOT_MEASURED)
