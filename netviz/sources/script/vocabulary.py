"""Finding the texts of a language model's tokens among the script's variables."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from types import ModuleType
from typing import Any

from torch import nn

from netviz.recording.model.models import Model
from netviz.sources.script.discovery import variables

DEPTH, MOST_LOOKED_AT = 3, 5000
FEWEST_LETTERS = 20
"""A shorter string in which no letter comes twice may be a word, such as "cuda", and no alphabet."""


def vocabulary_of(model: Model) -> Any:
    """A table with a text for each row of an embedding. If two such tables disagree, neither is trusted."""
    modules = model.modules() if isinstance(model, nn.Module) else ()
    sizes = [module.num_embeddings for module in modules if isinstance(module, nn.Embedding)]
    if not sizes:
        return None
    found = [value for _, value in variables()]
    reachable = list(islice(_within(found, DEPTH, set()), MOST_LOOKED_AT))
    tables = {table for value in reachable if (table := _texts(value, sizes[0]))}
    if tables:
        return _spaced(tables.pop()) if len(tables) == 1 else None
    tokenizers = {id(value): value for value in found if _is_tokenizer(value, sizes[0])}
    return tokenizers.popitem()[1] if len(tokenizers) == 1 else None


def _within(values: list[Any], depth: int, seen: set[int]) -> Iterator[Any]:
    """These values, and then their attributes."""
    fresh = [value for value in values if id(value) not in seen]
    seen.update(map(id, fresh))
    yield from fresh
    if depth > 1:
        holders = (value for value in fresh if not issubclass(type(value), type | ModuleType | nn.Module))
        tables = (vars(holder) for holder in holders if type(holder).__dictoffset__)
        yield from _within([value for table in tables for value in table.values()], depth - 1, seen)


def _texts(value: Any, size: int) -> tuple[str, ...] | None:
    """The texts by id, if the value is such a table. It may leave one row out, as for padding."""
    if type(value) is str:
        return tuple(value) if FEWEST_LETTERS <= len(value) == size == len(set(value)) else None
    if not issubclass(type(value), list | dict) or not size - 1 <= len(value) <= size:
        return None
    if isinstance(value, list):
        table = dict(enumerate(value)) if len(value) == size else {}
    else:
        is_inverse = all(type(key) is str and type(n) is int for key, n in value.items())
        table = {n: key for key, n in value.items()} if is_inverse else value
    fits = all(type(n) is int and 0 <= n < size and type(text) is str for n, text in table.items())
    return tuple(table.get(n, "·") for n in range(size)) if fits and len(table) >= max(2, size - 1) else None


def _spaced(texts: tuple[str, ...]) -> list[str]:
    """The texts, with a space before each if they are whole words. Letters and pieces have their own."""
    are_mostly_long = sum(len(text) > 1 for text in texts) > len(texts) / 2
    are_words = are_mostly_long and not any(text.startswith(" ") for text in texts)
    return [f" {text}" for text in texts] if are_words else list(texts)


def _is_tokenizer(value: Any, size: int) -> bool:
    """Whether it is a tokenizer for an embedding of this size, which may be padded to a round number."""
    with suppress(Exception):
        is_one = type(value).__module__.startswith("transformers.") and callable(value.decode)
        return is_one and 0.99 * size <= len(value) <= size
    return False
