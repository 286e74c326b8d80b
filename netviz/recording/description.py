"""What the run file says about a probe, and the plane that one or two inputs span."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netviz.errors import NetvizError
from netviz.recording.examples import Examples
from netviz.recording.probe import Kind, Probe
from netviz.runfile.header import Operand, ProbeInfo
from netviz.runfile.table import Array
from netviz.runfile.validation import validate_description

PLANE_SIDES = {1: 200, 2: 64}
PLANE_OUTPUTS = 16
MARGIN = 0.1


def describe(probe: Probe, examples: Examples, kind: Kind) -> ProbeInfo:
    names = probe.example_names
    sampled = examples.population not in (None, len(examples))
    return ProbeInfo(
        kind,
        input_names=_texts(probe.input_names),
        output_names=_texts(probe.output_names),
        example_names=None if names is None else _texts(_of_sample("example names", names, examples)),
        noun=str(probe.noun),
        operands=tuple(Operand(str(name), int(bits)) for name, bits in (probe.operands or {}).items()),
        operator=str(probe.operator),
        input_scaling=_pairs(probe.input_scaling),
        target_scaling=_pairs(probe.target_scaling),
        population=examples.population if sampled else None,
    )


def check_description(info: ProbeInfo, rows: int, inputs: Array | None, outputs: int) -> None:
    try:
        validate_description(info, rows, None if inputs is None else inputs[0].size, outputs)
    except ValueError as error:
        raise NetvizError(f"Cannot record: {error}.") from None


def held_out_rows(probe: Probe, examples: Examples) -> Array:
    flags = probe.held_out
    flags = np.asarray(flags.cpu() if isinstance(flags, Tensor) else flags)
    if not np.isin(flags, (0, 1)).all():
        raise NetvizError("A probe's held_out is True, False or one of these for each example.")
    return (
        np.full(len(examples), bool(flags))
        if not flags.ndim
        else np.array(_of_sample("held-out flags", flags.ravel(), examples), bool)
    )


def _of_sample(things: str, values: Any, examples: Examples) -> list[Any]:
    expected = examples.population or max(len(examples), len(values))
    if len(values) != expected:
        raise NetvizError(f"The probe has {expected:,} examples but {len(values):,} {things}.")
    values = list(values)
    return [values[n] for n in examples.positions]


def _texts(names: Iterable[object] | None) -> tuple[str, ...] | None:
    return None if names is None else (names,) if isinstance(names, str) else tuple(map(str, names))


def _pairs(scaling: Sequence[Sequence[float]] | None) -> tuple[tuple[float, float], ...] | None:
    pairs = None if scaling is None else tuple((float(centre), float(spread)) for centre, spread in scaling)
    if pairs and not (np.isfinite(pairs).all() and all(spread for _, spread in pairs)):
        raise NetvizError(
            "A probe's scaling needs a finite centre and a spread other than 0 for each column."
        )
    return pairs


def plane_points(
    stored: Array | None, inputs: Any, outputs: torch.Size, affordable: int
) -> tuple[tuple[float, ...] | None, Tensor | None]:
    """The span of one or two inputs with a margin, and a grid over it: (n, 1) or (n second, n first, 2)."""
    if stored is None or stored.dtype.kind != "f" or stored.ndim > 2 or not np.isfinite(stored).all():
        return None, None
    columns = stored.reshape(len(stored), -1).astype(float)
    count = columns.shape[1]
    if count not in PLANE_SIDES or outputs.numel() > PLANE_OUTPUTS:
        return None, None
    side = PLANE_SIDES[count] if PLANE_SIDES[count] ** count <= affordable else PLANE_SIDES[count] // 2
    low, high = columns.min(axis=0), columns.max(axis=0)
    margin = np.where(high > low, MARGIN * (high - low), np.maximum(1, np.abs(low)))
    span = np.stack([low - margin, high + margin], axis=1)
    grid = np.stack(np.meshgrid(*(np.linspace(*ends, side) for ends in span)), axis=-1)
    return tuple(span.ravel().tolist()), torch.from_numpy(grid).to(inputs.dtype).to(inputs.device)
