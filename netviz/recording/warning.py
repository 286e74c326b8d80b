"""Telling the user of trouble without stopping the training."""

import sys
import warnings


def warn(message: str) -> None:
    try:
        warnings.warn_explicit(message, RuntimeWarning, "netviz", 0)  # no line of code is at fault
    except RuntimeWarning:  # the user has turned warnings into errors
        print(message, file=sys.stderr)
