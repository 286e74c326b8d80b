"""What all three acts share: the units in sight, and the colours of their numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netviz.analysis.explanation import Backpropagation, Explanation
from netviz.basics.arrays import Array, largest
from netviz.basics.messages import tr
from netviz.drawing.canvas import Canvas
from netviz.drawing.explain.formula import Piece
from netviz.drawing.explain.network import Fill, NetworkState, UnitColumn
from netviz.drawing.explain.page import Page, Units
from netviz.drawing.geometry import Rect
from netviz.maths.network import Values


@dataclass(frozen=True)
class Storyboard:
    """The example, the units in sight and the room for pages, which all acts share."""

    canvas: Canvas
    rect: Rect
    """Where pages are written."""
    story: Explanation
    columns: list[UnitColumn]
    """The units on the pages."""
    drawn: list[UnitColumn]
    """Those in the diagram: the same, and more if it has a page of its own with room for them."""
    limit: float
    headed: bool = True
    """Otherwise the pages go on slides, whose titles are their headings."""

    def page(self, heading: str, *units: Units) -> Page:
        """Begin a page with room for matrices of these units."""
        page = Page(self.canvas, self.rect, max([1, *(one.slots for one in units)]), is_headed=self.headed)
        page.begin(heading)
        return page

    def units(self, column: int) -> Units:
        return self.columns[column].units

    @property
    def depth(self) -> int:
        return len(self.columns) - 1

    @property
    def weights(self) -> list[Array]:
        return [layer.W / self.limit for layer in self.story.chain.layers]

    @property
    def neurons_first(self) -> bool:
        """Whether products are written W·x and not X·W, as the user's own code has them."""
        return self.story.run.header.neurons_first

    def product(self, signal: Piece, weights: str) -> list[Piece]:
        return [f"{weights}·", signal] if self.neurons_first else [signal, f"·{weights}"]

    def source(self, layer: int) -> str:
        """The name of a layer's input."""
        if layer > 1:
            return f"a^{{{layer - 1}}}"
        return "x" if self.neurons_first else "X"

    def weight_name(self, layer: int, i: int | str, j: int | str) -> str:
        """The name of the weight from input i to neuron j, which are positions or letters."""
        indices = [index if isinstance(index, str) else str(index + 1) for index in (i, j)]
        return f"w^{{{layer}}}_{{{','.join(reversed(indices) if self.neurons_first else indices)}}}"

    def write_weights(self, page: Page, name: str, layer: int, *, transposed: bool = False) -> None:
        W, inputs, neurons = self.story.chain.layers[layer - 1].W, self.units(layer - 1), self.units(layer)
        if self.neurons_first == transposed:
            page.matrix(name, W, inputs, neurons, self.limit, "ij")
        else:
            page.matrix(name, W.T, neurons, inputs, self.limit, "ji")

    def activations(self, values: list[Values] | None = None) -> list[Fill]:
        values = values or self.story.values
        return [(a, self.canvas.theme.accuracy) for a in (values[0].X, *(value.a for value in values))]

    def deltas(self, learning: Backpropagation, reached: int) -> list[Fill]:
        """Activations, replaced by δ from layer `reached` on."""
        deltas: list[Fill] = [(gradients.delta, self.canvas.theme.loss) for gradients in learning.gradients]
        return self.activations()[:reached] + deltas[reached - 1 :]


@dataclass(frozen=True)
class Shot:
    """A page, and what the diagram does meanwhile. Neither is made unless it will be shown."""

    act: str
    write: Callable[[Storyboard], Page]
    view: Callable[[Storyboard], NetworkState] | None = None
    """None for a page that takes the whole width."""
    caption: tuple[str, str] | None = None
    """A heading and a speaker's note for the diagram, if it is worth a page of its own."""
    topic: str = ""
    """A name by which it can be chosen without the rest of its act."""


def passed_on(story: Explanation) -> list[Array]:
    """For each column, how much each unit matters on the way forward."""
    layers, values = story.chain.layers, story.values
    signals = [
        np.abs(value.X[0]) * np.linalg.norm(layer.W, axis=1)
        for layer, value in zip(layers, values, strict=True)
    ]
    outputs, target = values[-1].a[0], story.example.target
    if target is not None:  # the answer given and the answer wanted
        is_class = story.chain.probe.info.kind == "classes"
        outputs = np.where(target[0] == 1, np.inf, outputs) if is_class else abs(outputs - target[0])
    return [*signals, outputs]


def passed_back(story: Explanation, learning: Backpropagation) -> list[Array]:
    """How much each unit matters on the way back: the size of its δ. Inputs stay as they were."""
    return [passed_on(story)[0], *(np.abs(gradients.delta[0]) for gradients in learning.gradients)]


def slots_for(total: int, most: int) -> int:
    """The places that a layer takes. If it is too wide to show, the last of them holds an ellipsis."""
    return total if total <= most else min(most, 8)


def choose_columns(story: Explanation, signals: list[Array], most: int) -> list[UnitColumn]:
    """The units to show of each layer. One that is too wide keeps those with the largest signals."""
    layers, info = story.chain.layers, story.chain.probe.info
    columns = []
    for c, signal in enumerate(signals):
        total = len(signal)
        slots = slots_for(total, most)
        units = Units(largest(signal, total if slots == total else slots - 1), total)
        symbol = layers[c - 1].activation.symbol if c else ""
        kind = {"σ": tr("sigmoid"), "": tr("linear") if c else ""}.get(symbol, symbol)
        names = {0: info.input_names, len(layers): info.output_names}.get(c)
        detail = tr("{shown} of {total:,}", shown=len(units.shown), total=total) if units.partial else kind
        caption = story.chain.names[c - 1] if c else tr("input")
        columns.append(
            UnitColumn(units, caption, detail, [names[unit] for unit in units.shown] if names else [])
        )
    return columns


def source_unit(layer: int, unit: int) -> str:
    return ("x" if layer == 1 else f"a^{{{layer - 1}}}") + f"_{{{unit + 1}}}"
