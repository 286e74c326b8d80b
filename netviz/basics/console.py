"""What netviz says beside its results: progress bars, remarks and warnings."""

import sys
import warnings
from collections.abc import Iterable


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


def warn(message: str) -> None:
    try:
        warnings.warn_explicit(message, RuntimeWarning, "netviz", 0)  # no line of code is at fault
    except RuntimeWarning:  # the user has turned warnings into errors
        print(message, file=sys.stderr)
