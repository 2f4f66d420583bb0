"""Takes an operator's cases through a capture. That is the cost, so cases and their variants share a capture."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

from opinfo_cases import VARIANTS
from opinfo_differences import DIFFERENCES, PARTLY_REFUSED
from opinfo_judge import Reference, Results, fresh, gradients_of
from torch import nn
from twins import in_one_graph

import lowtide
from lowtide.torch.capture.operators import REWRITES, TRANSLATIONS

BATCH = 24


@dataclass
class Report:
    faults: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)
    reached: set = field(default_factory=set)  # the entries of the table that passing cases used
    differences: set = field(default_factory=set)

    def add(self, other):
        self.faults += other.faults
        self.counts += other.counts
        self.reached |= other.reached
        self.differences |= other.differences

    def fault(self, case, variant, text):
        self.faults.append(f"{case} {variant} [{case.describe()}]: {text}")


class _Noting:
    """Stands for an entry of the table, and notes when it gives a result."""

    used = set()  # noqa: RUF012

    def __init__(self, key, entry):
        self.key, self.__wrapped__ = key, entry

    def __call__(self, *args, **kwargs):
        result = self.__wrapped__(*args, **kwargs)
        self.used.add(self.key)
        return result


def watch_table():
    """Makes each entry of the table note when it is used, and returns the names of all entries."""
    entries = set()
    for kind, table in (("translation", TRANSLATIONS), ("rewrite", REWRITES)):
        table.update({name: _Noting(f"the {kind} of {name}", entry) for name, entry in table.items()})
        entries |= {entry.key for entry in table.values()}
    return entries


def _split(items, counts):
    remaining = iter(items)
    return [list(islice(remaining, count)) for count in counts]


class _Calls(nn.Module):
    """Calls each case. Running statistics and other tensors that a case changes in place are buffers."""

    def __init__(self, cases, changed):
        super().__init__()
        self.calls = lambda tensors: [case(part) for case, part in zip(cases, _split(tensors, counts), strict=True)]
        counts = [len(case.tensors) for case in cases]
        for index, tensor in enumerate(tensor for case in cases for tensor in case.tensors):
            if index in changed:
                self.register_buffer(f"held_{index}", tensor.detach().clone())

    def forward(self, tensors):
        return self.calls([getattr(self, f"held_{i}") if t is None else t for i, t in enumerate(tensors)])


def _buffers_of(reference):
    """For each tensor, whether it is a running statistic, or something else that the call changes."""
    statistics = (1, 2) if reference.case.name.startswith("nn.") else (3, 4)
    args, kwargs = reference.case.arguments(reference.tensors)
    held = [args[i] for i in statistics if i < len(args)] + [kwargs.get("running_mean"), kwargs.get("running_var")]
    held = held if re.search("batch_norm|instance_norm", reference.case.name) else []
    pairs = zip(reference.tensors, reference.results.tensors, strict=True)
    return [not old.requires_grad and (any(old is t for t in held) or not old.equal(new)) for old, new in pairs]


class _Batch:
    def __init__(self, references):
        self.ordinary, self.cases = references, [reference.case for reference in references]
        self.changed = {i for i, held in enumerate(held for r in references for held in _buffers_of(r)) if held}
        self.module = _Calls(self.cases, self.changed)
        self.net = in_one_graph(self.module, threads=1)

    def forward(self, given):
        tensors = fresh([tensor for part in given for tensor in part])
        for index in self.changed:
            tensors[index] = getattr(self.module, f"held_{index}").copy_(tensors[index])
        with self.cases[0].region():
            return tensors, self.net([None if i in self.changed else t for i, t in enumerate(tensors)])

    def run(self, references):
        tensors, values = self.forward([reference.tensors for reference in references])
        flowing = [flow for reference in references for flow in reference.flowing]
        flat = [value for part in values for value in part]
        if [value.shape for value in flat] != [flow.shape for flow in flowing]:
            raise AssertionError(f"the results have the shapes {[list(value.shape) for value in flat]}")
        counts = [len(case.tensors) for case in self.cases]
        gradients = gradients_of(flat, tensors, flowing)
        return list(map(Results, values, _split(gradients, counts), _split(tensors, counts)))


def _reference(case, variant):
    try:
        return Reference(case, variant)
    except Exception:
        return None


def _message(error):
    lines = str(error).splitlines() or [""]
    return f"{type(error).__name__}: " + " ".join([line for line in lines if line.startswith("- ")] or lines[:1])[:200]


def _expect_error(case, variant, run, report):
    try:
        run()
    except lowtide.Error:
        report.counts["errors"] += 1
        return
    except Exception as error:
        report.fault(case, variant, f"PyTorch raises, and lowtide breaks with {_message(error)}")
        return
    excuses = {d.name for d in DIFFERENCES if d.applies_to(case.name) and d.accepts(case, case.variants[variant])}
    report.differences |= excuses
    if not excuses:
        try:
            Reference(case, variant)
        except Exception as error:
            report.fault(case, variant, f"gives a result where PyTorch raises {_message(error)}")


def _compare(batch, chosen, report):
    """`chosen` has references by their place in the batch. The other cases run on their ordinary values."""
    try:
        results = batch.run([chosen.get(index, ordinary) for index, ordinary in enumerate(batch.ordinary)])
    except lowtide.Error as error:
        reference = next(iter(chosen.values()))
        if len(chosen) == 1 and "overflows float16" in str(error) and reference.overflows():
            report.counts["overflows"] += 1
        elif reference.variant == "ordinary":
            raise
        elif len(chosen) > 1:
            for index, reference in chosen.items():
                _compare(batch, {index: reference}, report)
        else:
            report.fault(reference.case, reference.variant, _message(error))
        return
    for index, reference in chosen.items():
        faults, differences = reference.faults(results[index])
        report.differences |= differences
        report.counts["compared"] += 1
        for fault in faults:
            report.fault(reference.case, reference.variant, fault)


def _try_variant(batch, variant, report):
    chosen = {}
    for index, case in enumerate(batch.cases):
        if variant not in case.variants:
            continue
        if reference := batch.ordinary[index] if variant == "ordinary" else _reference(case, variant):
            if variant != "ordinary" and reference.lowers_loss_scale():
                report.counts["overflows"] += 1
            else:
                chosen[index] = reference
        else:
            given = [other.variants[variant if other is case else "ordinary"] for other in batch.cases]
            _expect_error(case, variant, lambda given=given: batch.forward(given), report)
    if chosen:
        _compare(batch, chosen, report)


def _try_batch(references):
    """A batch that is refused is halved until the cases that cause it are alone."""
    report, variant = Report(), "ordinary"
    _Noting.used.clear()
    try:
        batch = _Batch(references)
        for variant in VARIANTS:
            _try_variant(batch, variant, report)
    except Exception as error:
        if len(references) > 1:
            report = _try_batch(references[: len(references) // 2])
            report.add(_try_batch(references[len(references) // 2 :]))
        elif isinstance(error, lowtide.Error) and _may_refuse(references[0].case, error):
            report.counts["refused"] += 1
        else:
            report.fault(references[0].case, variant, _message(error))
        return report
    report.counts["samples"] += len(references)
    report.reached |= set() if report.faults else _Noting.used
    return report


def _may_refuse(case, error):
    return case.name in PARTLY_REFUSED and re.search(PARTLY_REFUSED[case.name], str(error))


def _alone(case):
    with case.region():
        return in_one_graph(_Calls([case], ()), threads=1)(fresh(case.tensors))


def try_cases(cases):
    report, regions = Report(), {}
    for case in cases:
        if reference := _reference(case, "ordinary"):
            regions.setdefault(case.autocast, []).append(reference)
        elif case.number < 0:  # an error sample; any other that PyTorch cannot run lacks a kernel for its type
            _expect_error(case, "ordinary", lambda case=case: _alone(case), report)
    for references in regions.values():
        for start in range(0, len(references), BATCH):
            report.add(_try_batch(references[start : start + BATCH]))
    return report


def try_unsupported(cases):
    """The largest sample stands for all, since an empty one may need no operator at all."""
    report = Report()
    case = max(cases, key=lambda case: sum(tensor.numel() for tensor in case.tensors))
    try:
        _alone(case)
        report.fault(case, "ordinary", "is accepted: take it out of opinfo_unsupported.txt")
    except lowtide.Error:
        report.counts["unsupported operators"] += 1
    except Exception as error:
        report.fault(case, "ordinary", f"is not refused, but breaks with {_message(error)}")
    return report
