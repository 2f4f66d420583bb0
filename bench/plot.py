"""Draws time against memory for each reference network, with the peers marked."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from .cases import MIB
from .measure import Figures
from .sections import PEERS
from .tables import working_peers

COLUMNS = 3
OURS = "#0072b2"
MARKS = {"onnxruntime": ("s", "#d55e00"), "openvino": ("D", "#009e73"), "torch": ("^", "#cc79a7")}
# With this style the same figures give the same file, and labels stay text instead of becoming outlines.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "lowtide", "font.size": 9, "font.family": "sans-serif"}


def draw_network(axes: Axes, points: list[Figures], peers: Figures) -> None:
    budgets, seconds = [point["planned_bytes"] / MIB for point in points], [point["seconds"] for point in points]
    axes.plot(budgets, seconds, "o-", color=OURS, markersize=4, label="lowtide")
    for peer, found in peers.items():
        marker, colour = MARKS[peer]
        axes.plot(found["peak_bytes"] / MIB, found["seconds"], marker, color=colour, label=PEERS[peer])
    axes.set_xscale("log", base=4)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_ylim(0, 1.1 * max(seconds + [found["seconds"] for found in peers.values()]))
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)


def draw(path: Path, curves: Mapping[str, Figures], against_peers: Mapping[str, Figures]) -> None:
    rows = -(-len(curves) // COLUMNS)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(3 * COLUMNS, 0.6 + 2.2 * rows), layout="constrained")
        legend: dict[str, Line2D] = {}
        for index, (name, curve) in enumerate(curves.items()):
            axes = figure.add_subplot(rows, COLUMNS, index + 1, title=name, sharex=next(iter(figure.axes), None))
            draw_network(axes, curve["points"], working_peers(against_peers.get(name, {})))
            legend |= {str(line.get_label()): line for line in axes.get_lines()}
        figure.legend(handles=list(legend.values()), loc="outside upper center", ncols=len(legend), frameon=False)
        figure.supxlabel("memory, MiB: the peak that lowtide promises, and each peer's measured peak", fontsize=10)
        figure.supylabel("time of a run, s", fontsize=10)
        figure.savefig(path, metadata={"Date": None})
