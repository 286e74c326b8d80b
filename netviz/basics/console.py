"""What netviz says beside its results: progress bars, remarks and warnings."""

import sys
import warnings
from collections.abc import Iterable
from contextlib import redirect_stderr
from typing import Any

WARNING_SOURCE = "netviz"


def progress[T](items: Iterable[T], label: str, unit: str) -> Iterable[T]:
    """Show a bar while `items` are consumed, on a terminal only."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, unit=unit, leave=False)


def tell(remark: str) -> None:
    """Say something beside the result, if there is anything to say."""
    if remark:
        print(remark, file=sys.stderr)


def tell_terminal(remark: str) -> None:
    """Say something on the process's own stderr, as a script may have put its log in that one's place."""
    with redirect_stderr(sys.__stderr__):
        tell(remark)


def show_warnings_plainly() -> None:
    """From now on, print netviz's own warnings as bare sentences. All others look as before."""
    usual = warnings.formatwarning

    def formatted(
        message: Warning | str, category: type[Warning], filename: str, *rest: Any, **more: Any
    ) -> str:
        if filename == WARNING_SOURCE:
            return f"{message}\n"
        return usual(message, category, filename, *rest, **more)

    warnings.formatwarning = formatted


def warn(message: str) -> None:
    try:
        warnings.warn_explicit(message, RuntimeWarning, WARNING_SOURCE, 0)  # no line of code is at fault
    except RuntimeWarning:  # the user has turned warnings into errors
        print(message, file=sys.stderr)
