"""Draws time against memory for inference and for a training step, with the peers marked."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from .cases import MIB
from .machine import PEERS
from .measure import Figures
from .sections import STEP_PEERS
from .tables import working_peers, working_points

COLUMNS = 3
WIDTH = 9  # inches
OURS = "#0072b2"
MARKS = {"onnxruntime": ("s", "#d55e00"), "openvino": ("D", "#009e73"), "torch": ("^", "#cc79a7")}
STEP_MARKS = {"torch": MARKS["torch"], "checkpoints": ("v", "#e69f00"), "compile": ("P", "#555555")}
# With this style the same figures give the same file, and labels stay text instead of becoming outlines.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "lowtide", "font.size": 9, "font.family": "sans-serif"}


def draw_points(axes: Axes, points: list[Figures], memory: str, style: str, **options: object) -> None:
    axes.plot([point[memory] / MIB for point in points], [point["seconds"] for point in points], style, **options)


def draw_runs(axes: Axes, points: list[Figures], peers: Figures) -> None:
    draw_points(axes, points, "planned_bytes", "o-", color=OURS, markersize=4, label="lowtide")
    for peer, found in peers.items():
        marker, colour = MARKS[peer]
        draw_points(axes, [found], "peak_bytes", marker, color=colour, label=PEERS[peer])


def draw_steps(axes: Axes, figures: Figures) -> None:
    draw_points(axes, working_points(figures["lowtide"]), "peak_bytes", "o-", color=OURS, markersize=4, label="lowtide")
    for way, (title, _) in STEP_PEERS.items():
        marker, colour = STEP_MARKS[way]
        draw_points(axes, working_points(figures[way]), "peak_bytes", marker, color=colour, label=title)


def finish_axes(axes: Axes, base: int) -> None:
    axes.set_xscale("log", base=base)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_ylim(0, 1.1 * axes.dataLim.ymax)
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)


def save(path: Path, figure: Figure, memory: str, time: str) -> None:
    legend = {str(line.get_label()): line for axes in figure.axes for line in axes.get_lines()}
    figure.legend(handles=list(legend.values()), loc="outside upper center", ncols=len(legend), frameon=False)
    figure.supxlabel(memory, fontsize=10)
    figure.supylabel(time, fontsize=10)
    figure.savefig(path, metadata={"Date": None})


def draw_inference(path: Path, curves: Mapping[str, Figures], against_peers: Mapping[str, Figures]) -> None:
    rows = -(-len(curves) // COLUMNS)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(WIDTH, 0.6 + 2.2 * rows), layout="constrained")
        for index, (name, curve) in enumerate(curves.items()):
            axes = figure.add_subplot(rows, COLUMNS, index + 1, title=name, sharex=next(iter(figure.axes), None))
            draw_runs(axes, curve["points"], working_peers(against_peers.get(name, {})))
            finish_axes(axes, base=4)
        memory = "memory, MiB: the peak that lowtide promises, and each peer's measured peak"
        save(path, figure, memory, "time of a run, s")


def draw_training(path: Path, curves: Mapping[str, Figures]) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(WIDTH, 3.8), layout="constrained")
        for index, (name, figures) in enumerate(curves.items()):
            axes = figure.add_subplot(1, len(curves), index + 1, title=name)
            draw_steps(axes, figures)
            finish_axes(axes, base=2)
        save(
            path, figure, "measured memory beyond the weights, their gradients and the input, MiB", "time of a step, s"
        )
