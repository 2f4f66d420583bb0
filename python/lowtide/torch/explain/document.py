"""Lays out an explanation as a document, which the library renders like all of lowtide's reports."""

from __future__ import annotations

from torch.optim import Optimizer

from lowtide import _report as layout
from lowtide.sizes import format_bytes

from .findings import Findings, layers_at
from .scenario import Scenario
from .trace import Kind, Moment, Trace

_KINDS = ("weights", "gradients", "optimiser state", "saved activations", "temporaries", "inputs", "wrapped parts")
_COLUMNS = {
    Kind.WEIGHTS: "Weights",
    Kind.GRADIENTS: "Gradients",
    Kind.OPTIMIZER_STATE: "Optimiser",
    Kind.SAVED_ACTIVATIONS: "Saved",
    Kind.TEMPORARIES: "Temporary",
    Kind.WRAPPED: "Wrapped",
}
_TERMS = (
    ("Needs", "the most that tensors and workspace take at once. The job fits if that much memory is free."),
    ("Peak", "the moment at which that much is needed."),
    ("Step", "one call, or one round of training. Two are predicted, since an optimiser's state appears in the first."),
    ("Weights", "parameters and buffers."),
    ("Gradients", "the parameters' .grad tensors."),
    ("Optimiser state", "what the optimiser keeps between steps. Adam keeps twice the size of the parameters."),
    ("Saved activations", "results of the forward pass that autograd keeps for the backward pass."),
    ("Temporaries", "all other results, and the gradients of activations. Each is freed after its last use."),
    ("Inputs", "the arguments, and other tensors from outside that the step reads."),
    ("Wrapped parts", "what modules from lowtide.torch.wrap hold inside their budgets."),
    ("Workspace", "scratch memory that a kernel frees before it returns, such as an unfolded input. It is estimated."),
    ("Allocator cache", "freed memory that the allocator keeps for later tensors. It is estimated."),
    ("Saves", "how much less the job needs with that one fix, predicted in the same way. Savings do not add up."),
    ("Autocast", "torch.autocast, which runs most layers in a 16-bit type and keeps the weights in float32."),
    ("Checkpoint", "torch.utils.checkpoint, which drops a layer's activations and computes them again when needed."),
    ("Smallest budget", "the least that wrap can run the module in. A larger budget is faster."),
)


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
    moment = trace.moments[trace.fullest]
    place = ", ".join(filter(None, (_when(moment), _where(moment))))
    figures = [layout.Figure("Needs at least" if trace.stop else "Needs", report.needed_bytes, place)]
    if report.budget_bytes is not None:
        figures.append(layout.Figure("Budget", report.budget_bytes, _verdict(report, report.budget_bytes)))
    figures.append(layout.Figure("Before the first step", report.start_bytes))
    if stop := trace.stop:
        place = f"in {stop.layer or 'the step'}" + f" at {stop.source}" * bool(stop.source)
        figures.append(layout.Figure("Stopped early", "incomplete", place))
    else:
        figures.append(layout.Figure("After the last step", report.end_bytes))
    if trace.assumed:
        lines = ", ".join(trace.assumed[:3] + ["..."] * (len(trace.assumed) > 3))
        figures.append(layout.Figure("Assumed", "item() = 1", f"at {lines}; a branch on it may really differ"))
    return figures


def _verdict(report: Findings, budget: int) -> str:
    if report.needed_bytes > budget:
        return f"does not fit, by {format_bytes(report.needed_bytes - budget)}"
    is_tight = report.needed_bytes + report.cache_bytes > budget
    return "so far it " * bool(report.stopped) + "fits" + ", with no room for the allocator's cache" * is_tight


def _comparisons(report: Findings) -> list[layout.Figure]:
    rows = [layout.Figure(c.label, c.needed_bytes, c.note) for c in report.comparisons if c.needed_bytes is not None]
    return [layout.Figure("as it is", report.needed_bytes), *rows] if rows else []


def _estimates(report: Findings) -> list[layout.Figure]:
    cuda = report.device == "cuda"
    cached = "reserved but free" if cuda else "freed but still resident, and the kernels' code"
    besides = "plus the CUDA context" if cuda else "plus Python and PyTorch themselves"
    return [
        layout.Figure("Allocator cache", report.cache_bytes, cached),
        layout.Figure("With the cache", report.needed_bytes + report.cache_bytes, besides),
    ]


def _layers(trace: Trace) -> layout.Table:
    labels = ("Output", *_COLUMNS.values(), "At peak")
    columns = [layout.Column("Layer"), *(layout.Column(label, "bytes") for label in labels)]
    rows: list[list[layout.Cell]] = []
    for layer in layers_at(trace, trace.fullest):
        held = [*layer.kinds.values()]
        sizes = (layer.output_bytes, *(held[kind] for kind in _COLUMNS), sum(held))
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
    moments = [layout.Moment(_where(m), [*sizes, m.workspace.nbytes], _when(m)) for m, sizes in rows]
    kinds = zip((*_KINDS, "workspace"), moments[trace.fullest].bytes, strict=True)
    subject = "a step function" if scenario.module is None else type(scenario.module).__name__
    return layout.Document(
        title=f"PyTorch's memory for {subject}",
        subtitle=_subtitle(scenario),
        figures=_figures(report, trace),
        kinds=[layout.Figure(label, size) for label, size in kinds],
        timeline=layout.Timeline(moments, trace.fullest, report.budget_bytes),
        causes=[layout.Cause(cause.title, cause.bytes or None, cause.detail, cause.fix) for cause in report.causes],
        comparisons=_comparisons(report),
        estimates=_estimates(report),
        layers=_layers(trace),
        notes=_notes(report, trace),
        terms=_TERMS,
    )
