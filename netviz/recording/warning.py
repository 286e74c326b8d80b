"""Telling the user of trouble without stopping the training."""

import sys
import warnings


def warn(message: str) -> None:
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    except RuntimeWarning:  # the user has turned warnings into errors
        print(message, file=sys.stderr)
