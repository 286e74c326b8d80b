"""What the readers of each format share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor

NOT_WEIGHTS = re.compile(r"optim|^opt$|sched|scaler|rng|^loops$|^callbacks$", re.IGNORECASE)
PACKING = 20
"""Weights hardly compress. A file that claims so many times its size is no honest checkpoint."""

type Shapes = dict[str, tuple[int, ...]]
type Opened = tuple[Shapes, Callable[[str], Tensor], dict[str, Any]]
"""The shapes of its real-valued tensors, a function that reads one, and its other entries."""


def room(path: Path) -> int:
    """The most bytes that may come out of a checkpoint. An index's lie in the files beside it."""
    if path.is_dir():
        files = list(path.iterdir())
    else:
        files = list(path.parent.iterdir()) if path.suffix == ".json" else [path]
    return PACKING * sum(file.stat().st_size for file in files) + 100_000_000


def natural(text: str) -> list[str | int]:
    """A key by which 2 comes before 10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", text))]
