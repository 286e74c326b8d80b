"""The user's forward hooks in a side pass. They run as copies, and no more once seen only to observe."""

import dis
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from threading import get_ident
from types import CodeType
from typing import Any

from torch import nn

from netviz.recording.model.copying import Copier
from netviz.recording.model.guard import OperationGuard
from netviz.recording.torch_private import buffer_table, parameter_table

type Hook = Callable[..., Any]


class ForwardHooks:
    """The hooks of one pass, by the ids that torch gave them."""

    def __init__(self, copier: Copier, guard: OperationGuard, observers: set[int]) -> None:
        self._copier, self._guard, self._observers = copier, guard, observers
        self._thread = get_ident()
        self._reach: dict[int, set[object]] = {}
        self._acting: set[int] = set()

    def lent(self, hooks: dict[int, Hook]) -> dict[int, Hook]:
        if not self._observers.issuperset(hooks):
            self._guard.turn_on()  # it counts their writes
        return {key: partial(self._run, key, hook) for key, hook in hooks.items()}

    @property
    def were_tried(self) -> bool:
        return bool(self._reach)

    def note_observers(self) -> None:
        """Note the hooks to leave out: they changed nothing, and nothing that runs reads their notes."""
        read, quiet = self._copier.reached, self._reach.keys() - self._acting
        needed = self._reach.keys() - quiet
        while True:
            read = read.union(*(self._reach[key] for key in needed))
            needed = {key for key in quiet if self._reach[key] & read}
            if not needed:
                break
            quiet -= needed
        self._observers |= quiet

    def _run(self, key: int, hook: Hook, module: nn.Module, *args: Any) -> Any:
        if get_ident() != self._thread:
            return hook(module, *args)
        if key in self._observers:
            return None
        # Copied only now, so that it sees what the forward pass has done so far.
        others, self._copier.reached = self._copier.reached, self._reach.setdefault(key, set())
        try:
            own = self._copier.callable(hook)
        finally:
            self._copier.reached = others
        before = self._state(module, args)
        result = own(module, *args)
        if result is not None or self._state(module, args) != before or _may_act_later(hook):
            self._acting.add(key)
        return result

    def _state(self, module: nn.Module, args: tuple[Any, ...]) -> object:
        """What a hook can change without returning anything."""
        tables = (
            vars(module),
            parameter_table(module),
            buffer_table(module),
            *(a for a in args if isinstance(a, dict)),
        )
        tensors = [tensor for tensor in parameter_table(module).values() if isinstance(tensor, nn.Parameter)]
        places = [tensor.data_ptr() for tensor in tensors if not nn.parameter.is_lazy(tensor)]
        return self._guard.writes, [list(map(id, table.values())) for table in tables], places


def _may_act_later(hook: Hook) -> bool:
    """Whether it has a branch, and somewhere a value to return or a change to make."""
    function = getattr(hook, "func", hook)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if not isinstance(code, CodeType):
        return False
    steps = list(dis.get_instructions(code))
    returns = any(
        step.opname == "RETURN_VALUE" and before.argrepr != "None" for before, step in pairwise(steps)
    )
    in_place = any(name.endswith("_") and not name.endswith("__") for name in code.co_names)
    assigns = any(
        step.opname in ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE")
        or (step.opname == "BINARY_OP" and step.argrepr.endswith("="))
        for step in steps
    )
    return any("_IF_" in step.opname for step in steps) and (returns or in_place or assigns)
