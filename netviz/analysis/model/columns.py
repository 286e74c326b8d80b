"""Which layers a picture has room for, and the column that each stands in."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from netviz.runfile.header import Edge, Header, as_matrix
from netviz.runfile.layers import counted_layers, is_chosen, layer_titles, no_match
from netviz.runfile.run import Run

USUAL_COLUMNS = 6
STACK = 3
"""The most parallel layers in one column."""


@dataclass(frozen=True)
class LayerColumns:
    """The layers that a picture shows, and how many it leaves out."""

    columns: list[list[int]]
    """Positions of nodes. An empty column stands for layers that are left out."""
    edges: list[Edge]
    """The recorded edges between the nodes shown."""
    drawn: int
    total: int
    unused: int
    """Layers that are left out because the model never uses them."""
    without_norms: bool


def choose_layers(
    header: Header, room: int, patterns: Sequence[str] | None = None, stack: int = STACK
) -> LayerColumns:
    """Fit layers into `room` columns: the whole graph, else without its norm layers, else its two ends."""
    nodes, edges = header.nodes, list(header.edges)
    layers = [n for n, node in enumerate(nodes) if node.kind != "input"]
    used = [n for n in layers if nodes[n].used] or layers
    wanted = used
    if patterns is not None:
        titles = layer_titles(nodes)
        wanted = [n for n in layers if is_chosen(nodes[n].name, titles[nodes[n].name], patterns)]
    if patterns and not wanted:
        raise no_match(patterns, (nodes[n].name for n in layers))

    present = sorted({*used, *wanted})
    columns = _columns(header, present, wanted, edges)
    folded: list[int] = []
    if len(columns) > room:
        asks_for_norms = patterns and all(nodes[n].kind == "norm" for n in wanted)
        folded, edges = _without_norms(header, edges, keep=wanted if asks_for_norms else [])
        present, wanted = ([n for n in group if n not in folded] for group in (present, wanted))
        columns = _columns(header, present, wanted, edges)
    if len(columns) > room:
        tail = max(1, (room - 1) // 3)
        head = columns[: room - tail]
        columns = [*(head if head[-1] else head[:-1]), [], *filter(None, columns[-tail:])]
    columns = [column[:stack] for column in columns]

    shown = {n for column in columns for n in column}
    drawn = len(counted_layers(nodes[n] for n in used if n in shown))
    total = len(counted_layers(nodes[n] for n in used)) + header.omitted_layers
    unused = len(counted_layers(nodes[n] for n in set(layers) - set(used) - shown))
    edges = [edge for edge in edges if edge.source in shown and edge.target in shown]
    return LayerColumns(columns, edges, drawn, total, unused, bool(folded))


def _columns(header: Header, present: list[int], wanted: list[int], edges: list[Edge]) -> list[list[int]]:
    sources = defaultdict(list)
    for edge in edges:
        sources[edge.target].append(edge.source)
    depths: dict[int, int] = {}
    for n in present:
        # A layer with no known source stands alone, after all the others so far.
        before = [depths.get(source, 0) for source in sources[n]] or depths.values()
        depths[n] = 1 + max(before, default=0)
    shown = set(wanted)
    for edge in edges:
        if header.nodes[edge.source].kind == "input" and edge.target in shown:
            depth = depths[edge.target] - 1
            depths[edge.source] = min(depth, depths.get(edge.source, depth))
            shown.add(edge.source)

    columns: list[list[int]] = []
    for depth in sorted(set(depths.values())):
        column = [n for n in sorted(shown) if depths[n] == depth]
        if column or not columns or columns[-1]:
            columns.append(column)
    return columns


def _without_norms(header: Header, edges: list[Edge], keep: list[int]) -> tuple[list[int], list[Edge]]:
    """The norm layers to leave out, and the edges without them.

    A norm layer maps each unit to itself, so its source can stand in for it.
    """
    stand_in: dict[int, int] = {}
    for n, node in enumerate(header.nodes):
        if node.kind == "norm" and n not in keep:
            feeds = [edge for edge in edges if edge.target == n and edge.kind == "feeds"]
            if len(feeds) == 1 and (feeds[0].offset, feeds[0].span) == (0, 1):
                stand_in[n] = stand_in.get(feeds[0].source, feeds[0].source)
    moved = (
        replace(
            edge, source=stand_in.get(edge.source, edge.source), target=stand_in.get(edge.target, edge.target)
        )
        for edge in edges
    )
    return list(stand_in), list(dict.fromkeys(edge for edge in moved if edge.source < edge.target))


def widths(run: Run, *, past_norms: bool = False) -> list[int] | None:
    """The units from input to output, if the network is a plain chain of dense layers."""
    used = [layer for layer in run.nodes if layer.node.used][1:]
    layers = [layer for layer in used if not (past_norms and layer.kind == "norm")]
    if not (layers and run.header.is_chain) or any(layer.kind != "dense" for layer in layers):
        return None
    shapes = [
        as_matrix(layer.parameters["weight"].info.shape)[:: -1 if layer.node.transposed else 1]
        for layer in layers
    ]
    return [shapes[0][1], *(shape[0] for shape in shapes)]


def fits(run: Run, patterns: Sequence[str] | None = None, columns: int = USUAL_COLUMNS) -> bool:
    """Whether dots and lines can show all its layers, or all that match, on a slide."""
    shown = choose_layers(run.header, columns, patterns)
    nodes = [run.header.nodes[n] for column in shown.columns for n in column]
    wanted = [
        layer.node
        for layer in run.layers
        if layer.node.used and (patterns is None or is_chosen(layer.name, layer.title, patterns))
    ]
    whole = set(counted_layers(wanted)) <= set(counted_layers(nodes))
    whole = whole and all(node.calls <= columns for node in wanted)  # a long loop is traced only in part
    return whole and all(node.kind in ("dense", "conv", "norm") or not node.parameters for node in nodes)


def is_small(run: Run) -> bool:
    """Whether its weights are all recorded, and dots and lines tell how it learns."""
    mixed = any(edge.offset is None for edge in run.header.edges)
    return fits(run) and not mixed and not run.header.is_cut
