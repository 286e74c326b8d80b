"""Telling the user's own code from that of libraries, and which variables it names."""

import dis
import os
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType

LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    f"{Path(__file__).parents[2]}{os.sep}",  # netviz itself, wherever it is installed
    "<frozen",
)


def is_library(code: CodeType) -> bool:
    return code.co_filename.startswith(LIBRARIES)


def is_users(thing: type | ModuleType) -> bool:
    """Whether the user wrote a class or a module. A notebook's have no file."""
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)
    variables = vars(module) if module else {}
    file = variables.get("__file__")
    return not file.startswith(LIBRARIES) if file else variables.get("__name__") == "__main__"


@cache
def global_names(code: CodeType) -> frozenset[str]:
    """The variables of its module that the code uses."""
    own = frozenset(step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL"))
    inner = (global_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return own.union(*inner)
