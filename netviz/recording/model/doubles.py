"""What a side pass gets in place of things that cannot simply be copied."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from threading import get_ident
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from netviz.errors import NetvizError

type Copy = Callable[[Any], Any]

METHODS = (FunctionType, staticmethod, classmethod)
NEVER_LENT = (
    "__new__",
    "__del__",
    "__hash__",
    "__eq__",
    "__getattribute__",
    "__annotate_func__",
    "_abc_impl",
)


class Sink(io.StringIO):
    """A file that takes text or bytes, and keeps neither."""

    def write(self, data: Any) -> int:
        return len(data)


def _print(*values: object, file: Any = None, **options: Any) -> None:
    if isinstance(file, io.StringIO):
        print(*values, file=file, **options)


def _open(file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
    return open(file, mode, *args, **options) if "r" in mode else Sink()  # noqa: PTH123


QUIET_BUILTINS: dict[str, Any] = {"print": _print, "open": _open}


class Withheld:
    """A stand-in for an iterator that cannot be copied. Code that only carries it along still runs."""

    def __init__(self, kind: type) -> None:
        self._name = kind.__name__

    def __iter__(self) -> Withheld:
        return self

    def __next__(self, *_: object) -> NoReturn:
        raise NetvizError(f"it reads from an iterator ({self._name}) that cannot be copied")

    send = read = readline = __next__


class LentModule:
    """One of the user's Python modules, whose variables are copied as they are read."""

    def __init__(self, variables: dict[str, Any], copy_variable: Callable[[str], None]) -> None:
        object.__setattr__(self, "parts", (variables, copy_variable))

    def __getattribute__(self, name: str) -> Any:
        variables, copy_variable = object.__getattribute__(self, "parts")
        with suppress(KeyError):  # the pass itself has made it
            copy_variable(name)
        if name not in variables:
            raise AttributeError(name)
        return variables[name]

    def __setattr__(self, name: str, value: object) -> None:
        hasattr(self, name)  # or its first reading would replace this value
        object.__getattribute__(self, "parts")[0][name] = value


class LentAttribute:
    """An attribute of a class, of which one thread gets a copy. Other threads get the original."""

    def __init__(self, original: Any, copy: Copy) -> None:
        self._original, self._copy, self._thread = original, copy, get_ident()

    def _value(self) -> Any:
        return self._copy(self._original) if get_ident() == self._thread else self._original

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        value = self._value()
        return value.__get__(instance, owner) if isinstance(value, (*METHODS, property)) else value


class LentProperty(LentAttribute):
    """A property of a class, of which one thread gets a copy."""

    def __set__(self, instance: object, value: object) -> None:
        self._value().__set__(instance, value)


def lend_class(kind: type, copy: Copy, undo: ExitStack) -> None:
    """Make a class's methods run on copies of their globals, and its data copies, until `undo` is closed."""
    originals = dict(vars(kind))
    undo.callback(_restore, kind, originals)
    for name, value in originals.items():
        is_data = not (name.startswith("__") or hasattr(type(value), "__get__"))
        if isinstance(value, property):
            type.__setattr__(kind, name, LentProperty(value, copy))
        elif (is_data or isinstance(value, METHODS)) and name not in NEVER_LENT:
            type.__setattr__(kind, name, LentAttribute(value, copy))


def _restore(kind: type, originals: dict[str, Any]) -> None:
    for name in vars(kind).keys() - originals.keys():
        if not name.startswith("__"):  # Python's own caches may stay
            type.__delattr__(kind, name)
    for name, value in originals.items():
        if vars(kind).get(name) is not value:
            type.__setattr__(kind, name, value)


class LongList(list[Any]):
    """A long list whose items are copied as they are read, such as a data set's million examples."""

    def __init__(self, items: list[Any], copier: Copy) -> None:
        super().__init__(items)
        self._copier = copier

    def __getitem__(self, index: Any) -> Any:
        return self._copier(super().__getitem__(index))

    def __iter__(self) -> Iterator[Any]:
        return map(self._copier, super().__iter__())


class LargeArray(np.ndarray[Any, Any]):
    """A read-only view whose parts come as copies, which a data set may then augment in place."""

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return np.array(part) if isinstance(part, np.ndarray) else part

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return result[()] if return_scalar else np.asarray(result)
