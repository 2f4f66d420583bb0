"""Lays out an explanation as a document, which the library renders like all of lowtide's reports."""

from __future__ import annotations

from torch.optim import Optimizer

from lowtide import _report as layout

from .findings import Findings
from .scenario import Scenario
from .trace import Moment, Trace

_KINDS = ("weights", "gradients", "optimiser state", "saved activations", "temporaries", "inputs")
_COLUMNS = ("Weights", "Gradients", "Optimiser", "Saved", "Temporary")


def _where(moment: Moment) -> str:
    return f"{moment.layer} ({moment.operator})" if moment.layer else moment.operator


def _when(moment: Moment) -> str:
    return f"step {moment.step}: {moment.phase}" if moment.phase else ""


def _subtitle(scenario: Scenario) -> str:
    if scenario.step:
        work = f"two calls of {getattr(scenario.step, '__name__', 'the step function')}"
    elif scenario.trains:
        optimizer = getattr(scenario.optimizer, "func", scenario.optimizer)
        maker = type(optimizer) if isinstance(optimizer, Optimizer) else optimizer
        work = "training" + (f" with {maker.__name__}" if isinstance(maker, type) else "")
    else:
        work = "forward with gradients on" if scenario.grad else "inference"
    words = [work, f"on {scenario.device}"]
    if scenario.autocast:
        words.append(f"autocast to {str(scenario.autocast).removeprefix('torch.')}")
    shapes = ["x".join(map(str, tensor.shape)) for tensor in scenario.tensors if tensor.dim()]
    return ", ".join(words + shapes[:3] + ["..."] * (len(shapes) > 3))


def _figures(report: Findings, trace: Trace) -> list[layout.Figure]:
    moment = trace.moments[trace.peak]
    place = ", ".join(filter(None, (_when(moment), _where(moment))))
    figures = [
        layout.Figure("Peak so far" if trace.stop else "Peak of live tensors", report.peak_bytes, place),
        layout.Figure("Before the first step", report.start_bytes),
    ]
    if stop := trace.stop:
        place = f"in {stop.layer or 'the step'}" + f" at {stop.source}" * bool(stop.source)
        figures.append(layout.Figure("Stopped early", "incomplete", place))
    else:
        figures.append(layout.Figure("After the last step", report.end_bytes))
    if trace.assumed:
        lines = ", ".join(trace.assumed[:3] + ["..."] * (len(trace.assumed) > 3))
        figures.append(layout.Figure("Assumed", "item() = 1", f"at {lines}; a branch on it may really differ"))
    if report.budget_bytes is not None:
        needed = report.peak_bytes + report.workspace_bytes + report.cache_bytes
        verdict = "fits" if needed <= report.budget_bytes else "fits, but not with the estimates below"
        verdict = "does not fit" if report.peak_bytes > report.budget_bytes else "so far it " * bool(stop) + verdict
        figures.append(layout.Figure("Budget", report.budget_bytes, verdict))
    return figures


def _comparisons(report: Findings) -> list[layout.Figure]:
    possible = [layout.Figure(c.label, c.peak_bytes, c.note) for c in report.comparisons if c.peak_bytes is not None]
    return [layout.Figure("as it is", report.peak_bytes), *possible] if possible else []


def _estimates(report: Findings) -> list[layout.Figure]:
    cuda = report.device == "cuda"
    cached = "reserved but free" if cuda else "freed but still resident, and the kernels' code"
    total = report.peak_bytes + report.workspace_bytes + report.cache_bytes
    return [
        layout.Figure("Workspace", report.workspace_bytes, "rough: cuDNN picks its own" if cuda else "inside kernels"),
        layout.Figure("Allocator cache", report.cache_bytes, cached),
        layout.Figure(
            "Peak with both", total, "plus the CUDA context" if cuda else "plus Python and PyTorch themselves"
        ),
    ]


def _layers(report: Findings) -> layout.Table:
    columns = [layout.Column("Layer"), *(layout.Column(label, "bytes") for label in ("Output", *_COLUMNS, "At peak"))]
    rows: list[list[layout.Cell]] = []
    for layer in report.layers:
        held = [*layer.kinds.values()]
        sizes = (layer.output_bytes, *held[: len(_COLUMNS)], sum(held))
        rows.append([layer.name or "(inputs and loss)", *(size or None for size in sizes)])
    used = [i for i in range(len(columns)) if i == len(columns) - 1 or any(row[i] for row in rows)]
    note = "Output is the largest tensor that a layer makes. The others are what it holds at the peak."
    shown = [[row[i] for i in used] for row in rows]
    return layout.Table("Layers", [columns[i] for i in used], shown, len(used) - 1, note)


def _notes(report: Findings, trace: Trace) -> list[str]:
    notes = [f"Not compared: {c.label} ({c.note})." for c in report.comparisons if c.peak_bytes is None]
    if trace.stop:
        advice = "" if trace.stop.layer else " If that line only logs, checks or saves, explain the step without it."
        notes.insert(0, f"It stopped because {trace.stop.reason}. All figures cover the code up to there only.{advice}")
    return notes + trace.notes


def describe(report: Findings, scenario: Scenario, trace: Trace) -> layout.Document:
    rows = zip(trace.moments, trace.by_kind.tolist(), strict=True)
    moments = [layout.Moment(_where(moment), sizes, _when(moment)) for moment, sizes in rows]
    subject = "a step function" if scenario.module is None else type(scenario.module).__name__
    return layout.Document(
        title=f"PyTorch's memory for {subject}",
        subtitle=_subtitle(scenario),
        figures=_figures(report, trace),
        kinds=[layout.Figure(label, size) for label, size in zip(_KINDS, report.kinds.values(), strict=True)],
        timeline=layout.Timeline(moments, trace.peak, report.budget_bytes),
        causes=[layout.Cause(cause.title, cause.bytes, cause.detail, cause.fix) for cause in report.causes],
        comparisons=_comparisons(report),
        estimates=_estimates(report),
        layers=_layers(report),
        notes=_notes(report, trace),
    )
