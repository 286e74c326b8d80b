"""Dropout and BatchNorm that were on in training, and are off now with their whole network."""

from collections.abc import Iterator

from torch import nn

from netviz.recording.model.models import Model, named_modules

FAMILIES = ("torch.nn.modules.dropout", "torch.nn.modules.rnn", "torch.nn.modules.activation")


class Modes:
    """The modules that have been seen in training mode."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._were_on: set[str] = set()

    def left_off(self) -> list[str]:
        """The modules that were on, and are off with their whole network. One alone is off on purpose."""
        if not isinstance(self._model, nn.Module):
            return []
        found = []
        for prefix, network in _networks(self._model, ""):
            for name, module in named_modules(network, prefix):
                if has_modes(module) and module.training:
                    self._were_on.add(name)
                elif name in self._were_on and not network.training and _learns(network):
                    found.append(name)
        return found


def _networks(module: nn.Module, name: str) -> Iterator[tuple[str, nn.Module]]:
    """The module, or the several networks in it if it is a container that cannot be called."""
    if isinstance(module, nn.ModuleDict | nn.ModuleList):
        for key, child in module.named_children():
            yield from _networks(child, f"{name}.{key}".lstrip("."))
    else:
        yield name, module


def has_modes(module: nn.Module) -> bool:
    settings = vars(module)
    drops = type(module).__module__ in FAMILIES and (settings.get("p") or settings.get("dropout"))
    return bool(drops or settings.get("track_running_stats"))


def _learns(network: nn.Module) -> bool:
    return any(tensor.requires_grad for tensor in network.parameters())
