"""Numbered modules of one form that work side by side, such as heads or experts, which share a cell."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_

from netviz.runfile.run import Run

MOST_APART = 4
"""Up to this many keep a cell each, unless they lie within a repeated block."""
_NUMBER = re.compile(r"(?<=[._])\d+(?=\.|$)")

type Members = dict[int, list[int]]
"""By a module's number, the positions of its nodes."""


@dataclass(frozen=True)
class _Graph:
    """What each node reads and depends on.

    Sets of nodes are bits of an integer, as a deep model has thousands.
    """

    sources: list[int]
    upstream: list[int]
    """What a node's input depends on."""


def shared_names(run: Run) -> dict[str, str]:
    """For each layer of such modules, the name of them all, such as `experts.0–9.fc1`."""
    graph, found = _graph(run), dict[str, str]()
    for front, members in _numbered_lists(run):
        names = {n: [run.nodes[position].name for position in own] for n, own in members.items()}
        is_inner = _NUMBER.search(front + ".") and f"{front}{min(members)}" not in names[min(members)]
        if len(members) > (1 if is_inner else MOST_APART) and _are_twins(run, graph, front, members):
            numbers = f"{front}{min(members)}–{max(members)}"
            found |= {name: numbers + name[len(f"{front}{n}") :] for n, own in names.items() for name in own}
    return found


def _graph(run: Run) -> _Graph:
    sources, upstream, results = ([0] * len(run.nodes) for _ in range(3))
    for edge in sorted(run.header.edges, key=lambda edge: edge.target):
        behind = results[edge.source] | 1 << edge.source
        results[edge.target] |= behind
        if edge.kind == "feeds":  # twins whose results are added are still side by side
            sources[edge.target] |= 1 << edge.source
            upstream[edge.target] |= behind
    return _Graph(sources, upstream)


def _numbered_lists(run: Run) -> Iterator[tuple[str, Members]]:
    """The model's lists of numbered modules, each with what comes before the number in their names."""
    lists: dict[str, Members] = defaultdict(lambda: defaultdict(list))
    for position, layer in enumerate(run.nodes):
        for number in _NUMBER.finditer(layer.name) if layer.parameters else ():
            lists[layer.name[: number.start()]][int(number[0])].append(position)
    yield from lists.items()


def _are_twins(run: Run, graph: _Graph, front: str, members: Members) -> bool:
    """Whether these modules have one form, some read the same input, and none depends on another."""
    forms, seen, shared = set(), 0, 0
    bits = {number: sum(1 << position for position in own) for number, own in members.items()}
    everyone = sum(bits.values())
    for number, own in members.items():
        if any(graph.upstream[position] & (everyone - bits[number]) for position in own):
            return False
        layers = [run.nodes[position] for position in own]
        roles = [layer.name.removeprefix(f"{front}{number}") for layer in layers]
        shapes = [tuple(p.info.shape for p in layer.parameters.values()) for layer in layers]
        forms.add(frozenset(zip(roles, shapes, strict=True)))
        inputs = reduce(or_, (graph.sources[position] for position in own)) & ~everyone
        seen, shared = seen | inputs, shared | (seen & inputs)
    return len(forms) == 1 and bool(shared)
