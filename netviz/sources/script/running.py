"""Running a script as Python would. It imports torch itself, after whatever settings it makes first."""

import re
import runpy
import sys
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from netviz.errors import NetvizError


class AfterImport(MetaPathFinder):
    """A finder that calls a function once a module has been imported."""

    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name, self._then, self._searching = name, then, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._searching = False
        if spec:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                sys.meta_path.remove(self)
                self._then()

            spec.loader.exec_module = exec_module
        return spec or None


def after_import(name: str, then: Callable[[], None]) -> None:
    if name in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, AfterImport(name, then))


def script_runner(target: str, arguments: Sequence[str], *, module: bool) -> Callable[[], object]:
    """Whatever is wrong with `target` fails here, and whatever the script raises comes from the result."""
    sys.argv = [target, *arguments]
    if module:
        sys.path[0] = str(Path.cwd())
        if target.startswith(".") or find_spec(target.partition(".")[0]) is None:
            raise NetvizError(f"There is no module named {target}.")
        return lambda: runpy.run_module(target, run_name="__main__", alter_sys=True)
    path = Path(target).absolute()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise NetvizError(f"Cannot read {target}: {error.strerror}.") from None
    if re.search(rb"netviz\.Recorder\(", source):
        raise NetvizError(f"{target} has a recorder of its own. Run it with python.")
    sys.path[0] = str(path.resolve().parent)
    main = ModuleType("__main__")
    main.__file__ = str(path)

    def run() -> None:
        sys.modules["__main__"] = main
        exec(compile(source, path, "exec"), vars(main))

    return run
