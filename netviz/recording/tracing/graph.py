"""The network as tracing finds it, and its tidying into the header's nodes and edges."""

from collections import Counter
from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal

from netviz.recording.tracing.flow import Activation, Flow, Placement, placement
from netviz.runfile.header import Edge, Node


@dataclass
class Link:
    """A connection into a vertex."""

    source: int
    activation: Activation | None
    offset: int | None = None
    span: int = 1
    skip: bool = False


@dataclass
class Vertex:
    """A node while it is traced."""

    node: Node
    links: list[Link] = field(default_factory=list)
    batch_shape: tuple[int, ...] = ()
    stride: int = 1
    """For an input: how many elements lie between one unit and the next."""
    results: list[Activation | None] = field(default_factory=list)
    """The activation on each way from here to the model's output."""


class Graph:
    """The vertices so far. Each is added after all that it reads, so the data flows in their order."""

    def __init__(self) -> None:
        self.vertices: list[Vertex] = []

    def add(self, node: Node, links: list[Link], batch_shape: tuple[int, ...] = ()) -> int:
        self.vertices.append(Vertex(node, links, batch_shape))
        return len(self.vertices) - 1

    def note_time_first(self, shape: tuple[int, ...]) -> None:
        """Take back the size of inputs that have this shape, as their rows are examples side by side."""
        for vertex in self.vertices:
            if vertex.batch_shape == shape and shape[0] != shape[1] and not vertex.node.units:
                vertex.node = replace(vertex.node, shape=None)

    def read(self, flow: Flow, axis: int | None) -> list[Link]:
        """The links of a layer that finds its input units along `axis`."""
        return [
            Link(source, applied, *self._place(flow, axis, source))
            for source, applied in flow.sources.items()
        ]

    def _place(self, flow: Flow, axis: int | None, source: int) -> Placement:
        vertex = self.vertices[source]
        node, shape = vertex.node, vertex.batch_shape
        if flow.labels is None or axis is None or not flow.labels.ndim or not flow.labels.numel():
            return None, 1
        if node.units:
            return placement(flow.labels, axis, source, node.units, vertex.stride)
        # An input's units are all the values of an example or those along one axis: the first reader tells.
        readings = [(prod(shape[1:]), 1, shape[1:])] if len(shape) > 1 else []
        readings += [
            (shape[n], prod(shape[n + 1 :]), shape[1:] if n else shape) for n in range(len(shape))[::-1]
        ]
        found = [
            (placement(flow.labels, axis, source, units, stride), units, stride, example)
            for units, stride, example in readings
        ]
        for (offset, span), units, stride, example in sorted(found, key=lambda reading: reading[0][1]):
            if offset is not None and (units > 1 or span == 1):
                vertex.node, vertex.stride = replace(node, units=units, shape=example or (1,)), stride
                return offset, span
        return None, 1

    def finish(self) -> tuple[list[Node], list[Edge]]:
        alive = self._needed()
        self._fold_sums(alive)
        self._hide_features(alive)
        applied: dict[int, set[Activation | None]] = {n: set(self.vertices[n].results) for n in alive}
        for position in alive:
            for link in self.vertices[position].links:
                applied[link.source].add(link.activation)
        place = {position: n for n, position in enumerate(alive)}
        nodes = [_labelled(self.vertices[position], applied[position]) for position in alive]
        edges = []
        for position in alive:
            for link in self.vertices[position].links:
                kind: Literal["skip", "feeds"] = "skip" if link.skip else "feeds"
                edges.append(Edge(place[link.source], place[position], kind, link.offset, link.span))
        return nodes, list(dict.fromkeys(edges))

    def _needed(self) -> list[int]:
        """Layers, and whatever else leads to one. A last sum stays too: it may be a skip connection."""
        needed: set[int] = set()
        for position, vertex in reversed(list(enumerate(self.vertices))):
            if vertex.node.parameters or position in needed or (vertex.results and vertex.links):
                needed |= {position, *(link.source for link in vertex.links)}
        return sorted(needed)

    def _hide_features(self, alive: list[int]) -> None:
        """Count a layer as hidden if it leads to a layer of the output, though the model returns it too."""
        leading: set[int] = set()
        for position in reversed(alive):
            vertex = self.vertices[position]
            if position in leading:
                vertex.results.clear()
            if position in leading or (vertex.results and vertex.node.parameters):
                leading |= {link.source for link in vertex.links}

    def _fold_sums(self, alive: list[int]) -> None:
        """Merge each sum into the deepest layer that only it reads. The other summands skip to that layer."""
        vertices = self.vertices
        readers = Counter(link.source for position in alive for link in vertices[position].links)
        depth: dict[int, int] = {}
        for position in list(alive):
            total = vertices[position]
            depth[position] = max((depth[link.source] + 1 for link in total.links), default=0)
            if total.node.kind != "sum" or total.node.parameters:
                continue
            own = [
                link
                for link in total.links
                if readers[link.source] == 1
                and not vertices[link.source].results
                and vertices[link.source].node.parameters
                and (link.offset == 0 or total.node.units is None)
            ]
            if own:
                deepest = max(own, key=lambda link: (depth[link.source], -link.source))
                layer = vertices[deepest.source]
                skips = [replace(link, skip=True) for link in total.links if link is not deepest]
                total.node, total.links = _activated(layer.node, deepest.activation), layer.links + skips
                depth[position] -= 1
                alive.remove(deepest.source)


def _labelled(vertex: Vertex, applied: set[Activation | None]) -> Node:
    """The vertex's node, with an activation only if all that read it agree on it."""
    node = replace(vertex.node, output=bool(vertex.results))
    if node.kind == "input":
        if not node.units and node.shape and len(node.shape) == 1:
            return replace(node, units=node.shape[0])
        return node
    return _activated(node, next(iter(applied))) if len(applied) == 1 else node


def _activated(node: Node, activation: Activation | None) -> Node:
    if activation is None or node.activation:
        return node
    return replace(node, activation=activation[0], activation_options=dict(activation[1]))
