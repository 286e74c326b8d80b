"""What the `space` panel shows: a layer's view of the probe's examples, or the rows of an embedding."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netviz.basics.arrays import Array
from netviz.basics.messages import first_few
from netviz.errors import NetvizError
from netviz.recording.model.models import Model, named_modules, unwrap
from netviz.recording.model.weights import Weight
from netviz.recording.tensors import tensors_in, widened
from netviz.recording.tracing.network import Network
from netviz.runfile.header import FeatureInfo

MOST_UNITS, MOST_TOKENS = 256, 200
EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)


def feature_source(model: Model, given: object, *, probed: bool) -> str:
    """The name of the module that the user means."""
    modules = dict(named_modules(model)) if isinstance(model, nn.Module) else {}
    if isinstance(given, nn.Module):
        given = next(
            (name for name, module in modules.items() if module is unwrap(given)), type(given).__name__
        )
    if not isinstance(given, str) or given not in modules:
        near = [name for name in modules if name.endswith(f".{given}")] or [name for name in modules if name]
        raise NetvizError(
            f"features must name a module of the model, such as {first_few(near, 8)}, not {given!r}."
        )
    if not probed and not isinstance(modules[given], EMBEDDINGS):
        raise NetvizError(f"features={given!r} needs examples to show. Give probe= as well.")
    return given


class FeatureTap:
    """A hook, for the length of a side pass, on what one module gives or takes."""

    def __init__(self, module: nn.Module, name: str | None, *, time_first: bool) -> None:
        """Tap a module's output or, without a `name`, its input: it is then the last layer."""
        self._module, self._name, self._time_first = module, name, time_first
        self._heard: Tensor | None = None
        self.info: FeatureInfo | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        with self._module.register_forward_hook(self._hear):
            yield
        self._heard = None

    def _hear(self, module: nn.Module, args: Any, output: Any) -> None:
        if self._heard is not None:
            return
        tensors = tensors_in(args if self._name is None else output)
        found = next((tensor for tensor in tensors if tensor.is_floating_point()), None)
        if found is not None and found.layout == torch.strided and not found.is_nested:
            self._heard = widened(found.detach()).clone()

    def take(self, rows: int) -> Tensor | None:
        """(rows, units) of the module's first call since the last take. Positions and tokens are averaged."""
        heard, self._heard = self._heard, None
        if heard is None:
            return None
        axes = (1, 0) if self._time_first else (0, 1)
        axis = next((n for n in axes if heard.ndim > n + 1 and heard.shape[n] == rows), None)
        if axis is None:
            return None
        heard = heard.movedim(axis, 0)
        if heard.ndim > 2:
            channels_first = heard.ndim > 3 or any(isinstance(m, nn.Conv1d) for m in self._module.modules())
            heard = heard.flatten(2).mean(2) if channels_first else heard.mean(1)
        self.info = FeatureInfo(self._name, heard.shape[1])
        return _narrowed(heard.float())


def _narrowed(features: Tensor) -> Tensor:
    """At most MOST_UNITS features. Adding up units with random signs keeps distances nearly the same."""
    rows, units = features.shape
    if units <= MOST_UNITS:
        return features
    padded = nn.functional.pad(features * _signs(units, features.device), (0, -units % MOST_UNITS))
    return padded.reshape(rows, ceil(units / MOST_UNITS), MOST_UNITS).sum(1)


@lru_cache(maxsize=4)
def _signs(count: int, device: torch.device) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).choice(np.array([-1, 1], np.float32), count)).to(device)


def find_tap(
    model: nn.Module, network: Network, name: str | None, outputs: int, *, echoes: bool, time_first: bool
) -> FeatureTap | None:
    """A tap on the named layer, or else the last hidden one, or an autoencoder's narrowest."""
    modules, nodes = dict(named_modules(model)), network.nodes
    if name is None and echoes:
        narrow = [
            node for node in nodes if node.kind == "dense" and node.used and (node.units or outputs) < outputs
        ]
        if not narrow:
            return None
        # A variational one adds noise to its mean, so its spread only skips to there.
        skipping = [nodes[edge.source] for edge in network.edges if edge.kind == "skip"]
        name = min(narrow, key=lambda node: (node.units or 0, node in skipping)).name
    module = modules.get(name) if name is not None else None
    if name is None:
        hidden = {edge.target for edge in network.edges if nodes[edge.source].kind != "input"}
        last = [node for n, node in enumerate(nodes) if node.output and node.parameters and n in hidden]
        last = [node for node in last if node.units == outputs] or last
        module = modules.get(last[0].name) if last else None
    if module is None or isinstance(module, EMBEDDINGS):
        return None
    return FeatureTap(module, name, time_first=time_first)


def embedding_features(
    model: Model, weights: list[Weight], name: str | None, vocabulary: int | None, seen: Array
) -> FeatureInfo | None:
    """The embedding that was named, or else a language model's own, with its commonest `seen` tokens."""
    if not isinstance(model, nn.Module):
        return None
    for module_name, module in named_modules(model):
        if not isinstance(module, EMBEDDINGS):
            continue
        alias = f"{module_name}.weight".lstrip(".")
        weight = next((each for each in weights if alias in each.aliases), None)
        if weight and (module_name == name or (name is None and weight.shape[0] == vocabulary)):
            rows = weight.shape[0]
            counts = np.bincount(seen[(seen >= 0) & (seen < rows)], minlength=rows)
            most = min(MOST_TOKENS, np.count_nonzero(counts) or MOST_TOKENS)
            tokens = np.argsort(-counts, kind="stable")[:most]
            return FeatureInfo(module_name, weight.shape[1], weight.name, tuple(tokens.tolist()))
    return None
