"""Running a script as Python would. It imports torch itself, after whatever settings it makes first."""

import builtins
import re
import sys
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, ModuleType, TracebackType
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


class Script:
    """A file or a module to run as `__main__`. Whatever is wrong with its name fails at once."""

    def __init__(self, target: str, arguments: Sequence[str], *, module: bool) -> None:
        self._target, self._is_module = target, module
        self.has_failed = False
        sys.argv = [target, *arguments]
        if module:
            _look_first_in(Path.cwd())
            if target.startswith(".") or find_spec(target.partition(".")[0]) is None:
                raise NetvizError(f"There is no module named {target}.")
            return
        try:
            self._source = Path(target).read_bytes()
        except OSError as error:
            raise NetvizError(f"Cannot read {target}: {error.strerror}.") from None
        if re.search(rb"netviz\.Recorder\(", self._source):
            raise NetvizError(f"{target} has a recorder of its own. Run it with python.")
        _look_first_in(Path(target).resolve().parent)

    def run(self) -> None:
        """Run the script. What it raises goes on to Python, which prints it and ends as it always does."""
        sys.modules["__main__"] = ModuleType("__main__")
        variables = vars(sys.modules["__main__"])
        variables["__builtins__"] = builtins
        try:
            exec(self._module_code(variables) if self._is_module else self._file_code(variables), variables)
        except SystemExit as end:
            self.has_failed = bool(end.code)
            raise
        except BaseException:
            self.has_failed = True
            _hide_own_frames()
            raise

    def _file_code(self, variables: dict[str, Any]) -> CodeType:
        path = str(Path(self._target).absolute())
        variables.update(__file__=path, __loader__=SourceFileLoader("__main__", path))
        return compile(self._source, path, "exec", dont_inherit=True)

    def _module_code(self, variables: dict[str, Any]) -> Any:
        """The module's code. Finding it imports its packages, so this is part of the script's own work."""
        spec: Any = find_spec(self._target)
        if spec and spec.submodule_search_locations is not None:
            spec = find_spec(f"{self._target}.__main__")
        if spec is None:
            sys.exit(f"Error: There is no module named {self._target} that can be run.")
        sys.argv[0] = spec.origin
        variables.update(__file__=spec.origin, __loader__=spec.loader, __package__=spec.parent, __spec__=spec)
        return spec.loader.get_code(spec.name)


def _look_first_in(folder: Path) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = str(folder)


def _hide_own_frames() -> None:
    """Have the traceback that Python is about to print begin in the script."""
    hook = sys.excepthook

    def from_the_script(kind: type[BaseException], error: BaseException, step: TracebackType | None) -> None:
        sys.excepthook = hook
        while step and step.tb_frame.f_code is not Script.run.__code__:
            step = step.tb_next
        while step and step.tb_frame.f_globals is globals():
            step = step.tb_next
        hook(kind, error.with_traceback(step), step)

    sys.excepthook = from_the_script
