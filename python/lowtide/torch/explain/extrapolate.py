"""Predicts a large batch from two small ones, for modules that loop over their samples in Python.

A dry run of such a module takes time in proportion to the batch. But the most bytes that the tensors from any one line
of code hold at once is a linear function of the batch. It is constant for a loop's temporaries, and grows for what the
loop keeps or what is computed for all samples together.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from itertools import accumulate

from .recorder import TooLong
from .scenario import Scenario
from .trace import Block, Moment, Trace

SMALL, LARGE = 4, 8
LONGEST_DRY_RUN = 30_000  # a dry run of more operators than this is extrapolated instead


def predict(scenario: Scenario) -> Trace:
    batch = scenario.batch or 0
    if batch <= 2 * LARGE:
        return scenario.dry_run()
    try:
        return scenario.dry_run(LONGEST_DRY_RUN)
    except TooLong:
        pass
    try:
        small, large = (scenario.with_batch(size).dry_run() for size in (SMALL, LARGE))
    except Exception:  # the first axis is not one that can be resized
        return scenario.dry_run()
    if small.stop or large.stop or len(small.moments) == len(large.moments):
        return scenario.dry_run()
    return extrapolate(small, large, batch)


def _place(moment: Moment) -> Hashable:
    return moment.step, moment.phase, moment.layer, moment.operator


def _most_at_once(blocks: list[Block]) -> int:
    changes = sorted([(b.born, b.nbytes) for b in blocks] + [(b.died, -b.nbytes) for b in blocks])
    return max(accumulate(change for _, change in changes))


def _groups(trace: Trace) -> dict[Hashable, list[Block]]:
    groups: dict[Hashable, list[Block]] = defaultdict(list)
    for block in trace.blocks:
        groups[_place(trace.origin(block)), block.layer, block.position, block.kind, block.shape[1:]].append(block)
    return groups


def extrapolate(small: Trace, large: Trace, batch: int) -> Trace:
    """A copy of the trace `large`, with every size grown to what it would be for `batch`."""

    def growth(at_small: int, at_large: int) -> float:
        return 1 + max(at_large - at_small, 0) / max(at_large, 1) * (batch - LARGE) / (LARGE - SMALL)

    before = {place: _most_at_once(blocks) for place, blocks in _groups(small).items()}
    blocks = []
    for place, group in _groups(large).items():
        most = _most_at_once(group)
        factor = growth(before.get(place, most * SMALL // LARGE), most)
        blocks += [replace(block, nbytes=round(block.nbytes * factor)) for block in group]

    workspaces: dict[Hashable, list[int]] = defaultdict(lambda: [0, 0])
    for index, trace in enumerate((small, large)):
        for moment in trace.moments:
            sizes = workspaces[_place(moment)]
            sizes[index] = max(sizes[index], moment.workspace.nbytes)
    moments = []
    for moment in large.moments:
        nbytes = round(moment.workspace.nbytes * growth(*workspaces[_place(moment)]))
        moments.append(replace(moment, workspace=replace(moment.workspace, nbytes=nbytes)))

    note = (
        f"The module loops over its samples, so batch {batch} is extrapolated from batches {SMALL} and {LARGE}. "
        f"The chart shows the loop's first {LARGE} rounds, stretched."
    )
    return replace(large, moments=moments, blocks=blocks, notes=[*large.notes, note], extrapolated=True)
