"""Watch a neural network learn: record PyTorch training and turn it into a film."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from netviz.errors import NetvizError

if TYPE_CHECKING:
    from netviz.api import figure, render
    from netviz.recording.probe import Probe
    from netviz.recording.recorder import Recorder
    from netviz.runfile.loading import load
    from netviz.runfile.run import Run

__version__ = "0.1.0"
__all__ = ["NetvizError", "Probe", "Recorder", "Run", "figure", "load", "render"]

# Imported on first use, so that recording never loads matplotlib and rendering never loads torch.
_HOMES = {
    "Probe": "netviz.recording.probe",
    "Recorder": "netviz.recording.recorder",
    "Run": "netviz.runfile.run",
    "load": "netviz.runfile.loading",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'netviz' has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, "netviz.api")), name)


def __dir__() -> list[str]:
    return __all__
