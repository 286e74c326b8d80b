"""Finding a script's model from an optimizer, and what its variables hold."""

import sys
from collections.abc import Iterator
from operator import attrgetter
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

from torch import Tensor, nn

from netviz.recording.listening.calls import Ear
from netviz.recording.model.models import Model, unwrap


class LivingModules:
    """The modules that the script makes, copies or loads, for as long as it holds them."""

    def __init__(self) -> None:
        self._modules: WeakValueDictionary[int, nn.Module] = WeakValueDictionary()
        self._ears = [Ear(made, returned=self._add) for made in (nn.Module.__init__, nn.Module.__setstate__)]

    def _add(self, frame: FrameType, _: None) -> None:
        module = frame.f_locals["self"]
        self._modules[id(module)] = module

    def all(self) -> list[nn.Module]:
        # A class that restores or copies itself in a way of its own goes unheard.
        named = [value for _, value in variables() if issubclass(type(value), nn.Module)]
        return [module for module in (*self._modules.values(), *named) if "training" in vars(module)]

    def stop(self) -> None:
        for ear in self._ears:
            ear.stop()


def model_of(trained: list[Tensor], modules: list[nn.Module]) -> Model:
    """The outermost of the modules that hold these tensors, or else the tensors themselves."""
    tensors = {id(tensor): tensor for tensor in trained}
    inner = {id(child) for module in modules for child in module.children()}
    held = {module: set(map(id, module.parameters())) for module in modules if id(module) not in inner}
    left, parts = set(tensors), list[nn.Module]()
    for module in sorted(held, key=lambda module: (-len(held[module] & left), -len(held[module]))):
        if held[module] & left:
            parts.append(module)
            left -= held[module]
    if not parts:
        names = {id(value): name for name, value in variables()}
        return {names.get(key, f"tensor {n}"): tensor for n, (key, tensor) in enumerate(tensors.items())}
    if len(parts) == 1:
        return unwrap(parts[0])
    order = list(tensors)
    parts.sort(key=lambda part: min(order.index(key) for key in held[part] & tensors.keys()))
    return joined([(name_of(part), part) for part in parts])


def joined(parts: list[tuple[str, nn.Module]]) -> nn.ModuleDict:
    names = [name for name, _ in parts]
    return nn.ModuleDict({name + "_" * names[:n].count(name): part for n, (name, part) in enumerate(parts)})


def name_of(model: Model) -> str:
    """A model's name: its class, or for a mere container the script's variable."""
    if not type(model).__module__.startswith(("torch.", "builtins")):
        return type(model).__name__
    names = [name for name, value in variables() if value is model and name != "self"]
    if names:
        return names[-1]
    if isinstance(model, nn.ModuleDict):
        return " and ".join(model)
    return type(model).__name__ if isinstance(model, nn.Module) else "tensors"


def variable(name: str) -> Any:
    """The innermost variable of this name, which may go on to attributes. Raises LookupError without one."""
    first, _, rest = name.partition(".")
    values = [value for key, value in variables() if key == first]
    if not values:
        raise LookupError(name)
    try:
        return attrgetter(rest)(values[0]) if rest else values[0]
    except AttributeError:
        raise LookupError(name) from None


def is_in_a_variable(model: Model) -> bool:
    return any(
        value is model or (issubclass(type(value), nn.Module) and unwrap(value) is model)
        for _, value in variables()
    )


def script_frames() -> Iterator[FrameType]:
    """The running functions, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not frame.f_globals.get("__name__", "").startswith(("netviz", "torch.", "click")):
            yield frame
        frame = frame.f_back


def variables() -> Iterator[tuple[str, Any]]:
    for frame in script_frames():
        yield from list(frame.f_locals.items())
    yield from list(vars(sys.modules["__main__"]).items())
