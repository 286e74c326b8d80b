"""What a run's layers are called and how many there are, the same in every picture, page and message."""

from collections.abc import Iterable

from netviz.runfile.header import Node


def counted_layers(nodes: Iterable[Node]) -> list[str]:
    """The names of the layers that count, each once however often it is used."""
    return list(dict.fromkeys(node.name for node in nodes if _counts(node)))


def layer_titles(nodes: Iterable[Node]) -> dict[str, str]:
    """A title for each node's name.

    Torch numbers the modules of a Sequential from 0, activations included. Such layers are counted from 1
    instead, as in the formulas, and a norm layer takes the number of the layer before it.
    """
    titles: dict[str, str] = {}
    count = 0
    for node in nodes:
        if node.name in titles:
            continue
        title = node.name or "model"
        if _counts(node):
            count += 1
        if node.name.isdecimal():
            title = f"{'layer' if _counts(node) else node.kind} {count}"
            while title in titles.values():
                title += "′"
        titles[node.name] = title
    return titles


def _counts(node: Node) -> bool:
    return bool(node.parameters) and node.kind != "norm"
