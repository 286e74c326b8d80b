"""The model as it is recorded: its network, the weights that are stored, and its probe."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from netviz.errors import NetvizError
from netviz.recording.capture.snapshots import Stage
from netviz.recording.capture.subset import choose
from netviz.recording.capture.witness import Witness
from netviz.recording.model.isolation import undisturbed
from netviz.recording.model.models import Model, parameters
from netviz.recording.model.weights import find_weights
from netviz.recording.probe.evaluation import Evaluator
from netviz.recording.probe.losses import LossFunction, name_loss
from netviz.recording.tracing.calls import Call
from netviz.recording.tracing.network import Evidence, Network, find_network
from netviz.runfile.header import ParameterInfo
from netviz.runfile.limits import MAX_NODES


@dataclass(frozen=True)
class Wishes:
    """What the user asked to be recorded."""

    model: Model
    probe: Any
    loss_fn: LossFunction | None
    layers: tuple[str, ...]


class Subject:
    def __init__(self, wishes: Wishes, calls: list[Call], evaluator: Evaluator | None = None) -> None:
        """An evaluator from an earlier look is kept. Its examples are traced if no call was heard."""
        self.wishes, self.evaluator = wishes, evaluator
        self._weights = find_weights(wishes.model)
        self._parameters = [tensor for tensor in parameters(wishes.model) if not is_lazy(tensor)]
        self.witness = Witness(self._parameters)
        if wishes.probe is not None and evaluator is None:
            assert isinstance(wishes.model, nn.Module)
            self.evaluator = Evaluator(wishes.probe, wishes.model, self._weights, wishes.loss_fn)
        self.network = self._trace(calls)
        names = {name for node in self.network.nodes for name in node.parameters.values()}
        self.shapes = {weight.name: weight.shape for weight in self._weights if weight.name in names}
        double = any(tensor.dtype in (torch.float64, torch.complex128) for tensor in self._parameters)
        self.store(choose(self.shapes, self.network), double)

    @property
    def is_needed_at_close(self) -> bool:
        """A small model's last step is staged already, unless the probe has yet to be run on it."""
        return self.evaluator is not None or not self.stage.small

    def store(self, infos: tuple[ParameterInfo, ...], double: bool) -> None:
        by_name = {weight.name: weight for weight in self._weights}
        self.infos = infos
        self.stage = Stage([by_name[info.name] for info in infos], infos, double)

    def _trace(self, evidence: Evidence) -> Network:
        if self.evaluator and not evidence:
            network = self.evaluator.network
        else:
            network = find_network(self.wishes.model, self._weights, evidence)
        network = network.only(self.wishes.layers) if self.wishes.layers else network
        if len(network.nodes) > MAX_NODES:
            raise NetvizError(f"A run holds {MAX_NODES:,} layers at most. Choose among them with layers=.")
        return network

    def retrace(self, evidence: Evidence) -> None:
        """Learn the network without changing what is stored."""
        network = self._trace(evidence)
        if all(name in self.shapes for node in network.nodes for name in node.parameters.values()):
            self.network = network

    def header_fields(self) -> dict[str, Any]:
        return {
            "parameters": self.infos,
            "nodes": self.network.nodes,
            "edges": self.network.edges,
            "untraced": self.network.untraced,
            "omitted_layers": self.network.omitted,
            "parameter_count": sum(tensor.numel() for tensor in self._parameters),
            "loss": self._loss(),
        }

    def _loss(self) -> str | None:
        loss_fn = self.wishes.loss_fn
        if self.evaluator or loss_fn is None:
            return self.evaluator.loss if self.evaluator else None
        with undisturbed(*[loss_fn] if isinstance(loss_fn, nn.Module) else []):
            return name_loss(loss_fn)

    def fingerprint(self) -> list[tuple[torch.dtype, complex]]:
        """Dearer than the witness, but it notices a change in any one tensor."""
        return [(tensor.dtype, tensor.detach().sum().item()) for tensor in self._parameters]
