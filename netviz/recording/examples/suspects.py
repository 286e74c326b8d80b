"""The examples' histories as they go into the run, with a look at the most suspect ones."""

from contextlib import suppress
from typing import Any

import numpy as np
from torch import Tensor

from netviz.basics.arrays import Array, largest
from netviz.basics.console import warn
from netviz.maths.images import as_images, shrunk
from netviz.recording.examples.followed import MOST_CLASSES, MOST_FOLLOWED, Followed
from netviz.recording.examples.source import MOST_VALUES
from netviz.recording.examples.training import TrainingHistories
from netviz.recording.model.isolation import Isolation
from netviz.recording.model.models import Model
from netviz.recording.probe.description import class_names
from netviz.recording.probe.examples import parts_of
from netviz.recording.probe.text import token_texts
from netviz.recording.tensors import widened
from netviz.runfile.header import FollowedSet
from netviz.runfile.series import SORTING_LABELS, example_table
from netviz.runfile.writing.records import Record

SUSPECTS, SIDE, MOST_TOKENS, MOST_LETTERS = 24, 64, 60, 200


def histories_record(
    training: TrainingHistories, held_out: list[Followed], model: Model, tokenizer: Any
) -> Record:
    trained = training.followed if training.is_of_the_data else None
    record, sets = Record(), list[FollowedSet]()
    # A function of the user's that collates is seen to keep the order once shuffled rows keep their labels.
    keeps_order = trained is not None and trained.is_consistent and trained.histories.repeats > 0
    for followed in [*filter(None, [trained]), *held_out]:
        columns = followed.columns(is_trained=followed is trained)
        if not (len(columns["rows"]) and followed.is_consistent and (followed.is_stacked or keeps_order)):
            continue
        texts: dict[int, str] = {}
        if followed is trained:
            record.tables[SORTING_LABELS] = followed.histories.labels[training.dots]
            rows = columns["rows"][_most_suspect(columns)]
            with suppress(Exception):  # the user's data set, which may raise anything
                pictures, texts = _pictures_or_texts(followed.data, rows.tolist(), tokenizer)
                if pictures is not None:
                    columns |= {"pictures": pictures, "pictured_rows": rows}
        record.tables |= {example_table(len(sets), name): column for name, column in columns.items()}
        names = class_names(followed.data, model, training.classes)
        sets.append(FollowedSet(followed is not trained, followed.stride, names, texts))
    record.changes = {"followed": tuple(sets)} if sets else {}
    if remarks := _past_limits(training, sets):
        warn(" ".join(remarks))
    return record


def _past_limits(training: TrainingHistories, sets: list[FollowedSet]) -> list[str]:
    """A sentence for each limit that has left examples out."""
    remarks = []
    if training.is_source_too_large:
        remarks.append(
            "netviz has not followed the training's examples. Without a DataLoader, it finds them only in "
            f"a tensor of up to {MOST_FOLLOWED:,} rows and {MOST_VALUES:,} values."
        )
    stride = max((each.stride for each in sets), default=1)
    if stride > 1:
        remarks.append(
            f"netviz has followed one example in {stride:,}, as the limit is {MOST_FOLLOWED:,} in each set."
        )
    if sets and training.classes > MOST_CLASSES:
        remarks.append(f"netviz has followed only the examples of the first {MOST_CLASSES:,} classes.")
    return remarks


def _most_suspect(columns: dict[str, Array]) -> Array:
    """The examples with the lowest margins: of all, and of those that are still wrong."""
    wrong = np.flatnonzero(columns["is_wrong"])
    return np.union1d(
        largest(-columns["margins"], SUSPECTS), wrong[largest(-columns["margins"][wrong], SUSPECTS)]
    )


def _pictures_or_texts(data: Any, rows: list[int], tokenizer: Any) -> tuple[Array | None, dict[int, str]]:
    """What these rows look like. A data set is read as a probe's is, on copies."""
    inputs = Isolation().run(lambda copier: [_input(copier(data)[row]) for row in rows])
    if isinstance(inputs[0], str):
        return None, {row: _text(text) for row, text in zip(rows, inputs, strict=True)}
    if tokenizer is not None and inputs[0].ndim == 1 and inputs[0].dtype.kind in "iu":
        return None, {row: _spelt(tokens, tokenizer) for row, tokens in zip(rows, inputs, strict=True)}
    images = as_images(np.stack(inputs).astype(np.float32))
    return None if images is None else shrunk(images, SIDE), {}


def _input(item: Any) -> Any:
    """An item's largest text or array, as a label is small. Its own text says more than its tokens."""
    parts = list(item.values()) if hasattr(item, "keys") else parts_of(item)
    if texts := [part for part in parts if isinstance(part, str) and " " in part.strip()]:
        return max(texts, key=len)
    arrays = (widened(part.detach()).cpu().numpy() if isinstance(part, Tensor) else part for part in parts)
    return max(map(np.array, arrays), key=np.size)


def _spelt(tokens: Array, tokenizer: Any) -> str:
    """The text of some tokens, without the padding at their end."""
    before_last_run = int(np.flatnonzero(tokens != tokens[-1]).max(initial=-1)) + 1
    is_padded = len(tokens) - before_last_run > 1
    length = before_last_run if is_padded else len(tokens)
    own = tokens[: min(length, MOST_TOKENS)].tolist()
    known = token_texts(tokenizer, own)
    texts = [known.get(token, "?") for token in own]
    has_spaces = hasattr(tokenizer, "decode") or all(len(text) == 1 for text in texts)
    return _text(("" if has_spaces else " ").join(texts))


def _text(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())[:MOST_LETTERS]
