"""The probe that a generator gets by itself: fixed noise like that which the loop feeds it."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from netviz.maths.images import image_shape
from netviz.recording.probe.probe import Probe
from netviz.recording.tensors import tensors_in
from netviz.recording.tracing.calls import Call

SAMPLES = 36


def noise_probe(calls: Sequence[Call]) -> Probe | None:
    """A probe of fixed noise, if a call turns nothing but normal or uniform noise into images."""
    for call in calls:
        inputs, shape = list(tensors_in((call.args, call.kwargs))), call.output_shape[1:]
        if (
            len(inputs) != 1
            or len(call.args) != 1
            or not ((len(shape) == 3 and image_shape(shape)) or shape == (784,))
        ):
            continue
        given, generator = inputs[0].detach(), torch.Generator().manual_seed(0)
        if (
            not given.is_floating_point()
            or given.ndim < 2
            or given[0].numel() != given.shape[1]
            or given.shape[1] >= 784
        ):
            continue
        mean, spread, size = float(given.mean()), float(given.std()), (SAMPLES, *given.shape[1:])
        if abs(mean) < 0.25 and abs(spread - 1) < 0.2:
            noise = torch.randn(size, generator=generator, device="cpu")
        elif abs(mean) < 0.15 and abs(spread - 3**-0.5) < 0.06 and given.abs().max() <= 1:
            noise = 2 * torch.rand(size, generator=generator, device="cpu") - 1
        else:
            continue
        return Probe(noise.to(given), call=partial(_generate, call.module), kind="values")
    return None


def _generate(generator: nn.Module, model: nn.Module, noise: Tensor) -> tuple[Tensor, None]:
    return generator(noise), None
