"""Watch a neural network learn: record PyTorch training and turn it into a film."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from netviz.errors import NetvizError

if TYPE_CHECKING:
    from netviz.api.check import check
    from netviz.api.checkpoints import from_checkpoints
    from netviz.api.examples import examples
    from netviz.api.explain import explain
    from netviz.api.export import export
    from netviz.api.numbers import attention, project
    from netviz.api.render import figure, render
    from netviz.api.report import report
    from netviz.recorder import Recorder
    from netviz.recording.callbacks.huggingface import TrainerCallback as TrainerCallback
    from netviz.recording.callbacks.lightning import LightningCallback as LightningCallback
    from netviz.recording.probe.probe import Probe
    from netviz.runfile.loading import load
    from netviz.runfile.media import Images, Points, Text
    from netviz.runfile.run import Run

__version__ = "0.4.0.dev0"
__all__ = [
    "Images",
    "NetvizError",
    "Points",
    "Probe",
    "Recorder",
    "Run",
    "Text",
    "attention",
    "check",
    "examples",
    "explain",
    "export",
    "figure",
    "from_checkpoints",
    "load",
    "project",
    "render",
    "report",
]

# Imported on first use, so that recording never loads matplotlib and rendering never loads torch.
_HOMES = {
    "Images": "netviz.runfile.media",
    "Points": "netviz.runfile.media",
    "Text": "netviz.runfile.media",
    "project": "netviz.api.numbers",
    "Probe": "netviz.recording.probe.probe",
    "Recorder": "netviz.recorder",
    "from_checkpoints": "netviz.api.checkpoints",
    "Run": "netviz.runfile.run",
    "attention": "netviz.api.numbers",
    "check": "netviz.api.check",
    "examples": "netviz.api.examples",
    "explain": "netviz.api.explain",
    "export": "netviz.api.export",
    "figure": "netviz.api.render",
    "load": "netviz.runfile.loading",
    "render": "netviz.api.render",
    "report": "netviz.api.report",
    # Not in __all__, because each needs an optional library.
    "LightningCallback": "netviz.recording.callbacks.lightning",
    "TrainerCallback": "netviz.recording.callbacks.huggingface",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'netviz' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
