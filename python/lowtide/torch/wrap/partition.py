"""Divides a list of FX nodes into segments for lowtide, and the *foreign* nodes between them, which PyTorch runs.

The nodes keep their order, since they may write to tensors and switch modes.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

import torch
from torch import Tensor
from torch.fx import Node

from lowtide.torch.internals import dynamo

from .nodes import CAUSE, can_cross, example_of, is_number, is_wrapped_number

Step: TypeAlias = Node | list[Node]


def _runs_early(node: Node, foreign: Collection[Node], pending: Collection[Node]) -> bool:
    """Whether it reads only known numbers, so that it can run before the `pending` nodes and need not divide them."""
    if not (is_number(node) or (node in foreign and isinstance(example_of(node), Tensor))):
        return False
    return all((is_number(n) or is_wrapped_number(n)) and n not in pending for n in node.all_input_nodes)


def _steps(nodes: Sequence[Node], foreign: Collection[Node], ends: Collection[Node]) -> Iterator[Step]:
    pending: dict[Node, None] = {}
    for node in nodes:
        if _runs_early(node, foreign, pending):
            yield node
            continue
        if node not in foreign:
            pending[node] = None
        if pending and (node in foreign or node in ends):
            yield list(pending)
            pending = {}
        if node in foreign:
            yield node
    if pending:
        yield list(pending)


def _at_impassable_borders(segment: list[Node]) -> Iterator[Node]:
    """The nodes that exchange with the outside what no engine can hold, such as a complex tensor or a context."""
    inside = set(segment)
    for node in segment:
        takes_one = any(source not in inside and not can_cross(source) for source in node.all_input_nodes)
        if takes_one or (not can_cross(node) and not inside.issuperset(node.users)):
            yield node


def _unpaired_switches(segment: list[Node], on_entry: bool) -> list[Node]:
    """A segment may turn gradients off and on again. Any other switch of the grad mode has to happen outside it."""
    switches = [node for node in segment if node.target is dynamo.SET_GRAD_ENABLED]
    if not on_entry:
        return [node for node in switches if node.args[0]][:1]
    last_on = max((index for index, node in enumerate(switches) if node.args[0]), default=-1)
    return switches[last_on + 1 :][:1]


def _misplaced(steps: Sequence[Step]) -> dict[Node, str]:
    found: dict[Node, str] = {}
    differentiates = torch.is_grad_enabled()
    for step in steps:
        if isinstance(step, list):
            found |= dict.fromkeys(_at_impassable_borders(step), "its operand or result is no dense, real tensor")
            if switches := _unpaired_switches(step, differentiates):
                # The modes of the later segments are only known once this one is divided.
                return found | dict.fromkeys(switches, "it switches the grad mode around PyTorch's operators")
        elif step.target is dynamo.SET_GRAD_ENABLED:
            differentiates = step.args[0]
    return found


def partition(nodes: Sequence[Node], foreign: Mapping[Node, str], ends: Collection[Node] = ()) -> list[Step]:
    """The steps, in order, for the present grad mode. A segment also ends after each node in `ends`.

    `foreign` has the nodes that lowtide cannot run, each with the cause. That is noted on the node.
    """
    causes = dict(foreign)
    while misplaced := _misplaced(steps := list(_steps(nodes, causes, ends))):
        causes |= misplaced
    for node, cause in causes.items():
        node.meta[CAUSE] = cause
    return steps
