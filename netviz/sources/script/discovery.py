"""Finding a script's model from an optimizer, and its held-out examples among its variables."""

import gc
import re
import sys
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset

from netviz.recording.model.models import Model, unwrap

HELD_OUT = [
    re.compile(rf"(^|_)({words})(_|$|loader|dl|data)", re.IGNORECASE)
    for words in ("val|valid|validation|dev|eval", "test|testing")
]


def model_of(trained: list[Tensor]) -> Model:
    """The outermost modules that hold these tensors, or else the tensors themselves."""
    tensors = {id(tensor): tensor for tensor in trained}
    modules = [
        found
        for found in gc.get_objects()
        if issubclass(type(found), nn.Module) and "training" in vars(found)
    ]
    inner = {id(child) for module in modules for child in module.children()}
    held = {module: set(map(id, module.parameters())) for module in modules if id(module) not in inner}
    left, parts = set(tensors), list[nn.Module]()
    for module in sorted(held, key=lambda module: (-len(held[module] & left), -len(held[module]))):
        if held[module] & left:
            parts.append(module)
            left -= held[module]
    if not parts:
        names = {id(value): name for name, value in _variables()}
        return {names.get(key, f"tensor {n}"): tensor for n, (key, tensor) in enumerate(tensors.items())}
    if len(parts) == 1:
        return unwrap(parts[0])
    order = list(tensors)
    parts.sort(key=lambda part: min(order.index(key) for key in held[part] & tensors.keys()))
    return nn.ModuleDict(
        {
            f"{name_of(part)}{'_' * sum(name_of(p) == name_of(part) for p in parts[:n])}": part
            for n, part in enumerate(parts)
        }
    )


def name_of(model: Model) -> str:
    """Its class, or for a mere container the script's variable."""
    if not type(model).__module__.startswith(("torch.", "builtins")):
        return type(model).__name__
    names = [name for name, value in _variables() if value is model and name != "self"]
    return names[-1] if names else type(model).__name__


def held_out_examples() -> Any:
    """A loader or a pair of tensors that the script itself calls validation or test data."""
    variables = dict(reversed(list(_variables())))
    for pattern in HELD_OUT:
        for name, value in variables.items():
            if not pattern.search(name):
                continue
            if issubclass(type(value), DataLoader) and not isinstance(value.dataset, IterableDataset):
                return value
            partner = re.sub(r"(^|_)[xX](?=_|$)", r"\1y", name)
            targets = variables.get(partner, variables.get(partner.replace("y", "Y", 1)))
            if partner != name and issubclass(type(value), Tensor) and issubclass(type(targets), Tensor):
                return value, targets
    return None


def only_loss() -> nn.Module | None:
    """Torch's loss module among the script's variables, if there is just one."""
    found = {
        id(value): value for _, value in _variables() if type(value).__module__ == "torch.nn.modules.loss"
    }
    return next(iter(found.values())) if len(found) == 1 else None


def _variables() -> Iterator[tuple[str, Any]]:
    """Those of the running functions, innermost first, and the script's own globals."""
    frame: Any = sys._getframe(1)
    while frame:
        if not frame.f_globals.get("__name__", "").startswith(("netviz", "torch.", "click")):
            yield from list(frame.f_locals.items())
        frame = frame.f_back
    yield from list(vars(sys.modules["__main__"]).items())
