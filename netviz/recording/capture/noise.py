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
FLAT_IMAGE = 28 * 28


def noise_probe(calls: Sequence[Call]) -> Probe | None:
    """A probe of fixed noise, if a call turns nothing but normal or uniform noise into images."""
    for call in calls:
        inputs = list(tensors_in((call.args, call.kwargs)))
        shape = call.output_shape[1:]
        gives_images = (len(shape) == 3 and image_shape(shape)) or shape == (FLAT_IMAGE,)
        if len(inputs) != 1 or len(call.args) != 1 or not gives_images:
            continue
        given = inputs[0].detach()
        is_vectors = given.is_floating_point() and given.ndim >= 2 and given[0].numel() == given.shape[1]
        if not is_vectors or given.shape[1] >= FLAT_IMAGE:
            continue
        mean, spread = float(given.mean()), float(given.std())
        size = (SAMPLES, *given.shape[1:])
        generator = torch.Generator().manual_seed(0)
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
