"""Finding the device to train on, and making a step fast there."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from netviz.basics.messages import keyword
from netviz.errors import NetvizError

WARM_UP = 3
WORK_FOR_THREADS = 5_000_000  # multiplications in a forward pass


def find_device(name: str) -> torch.device:
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", name):
        raise NetvizError(
            f"There is no device called {name!r}.\nUse {keyword('device', 'cpu')}, cuda, cuda:1 or mps."
        )
    device = torch.device(name)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise NetvizError(
            f"{keyword('device', 'mps')} needs a Mac with Apple's GPU, and none was found.\nUse "
            f"{keyword('device', 'cpu')}."
        )
    if device.type == "cuda":
        _check_cuda(name, device.index or 0)
    return device


def _check_cuda(name: str, index: int) -> None:
    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        raise NetvizError(
            f"{keyword('device', name)} needs CUDA, and this PyTorch ({torch.__version__}) was built "
            "without it.\n"
            f"Use {keyword('device', 'cpu')}, or run `pip uninstall torch` and then the command for CUDA "
            "that https://pytorch.org/get-started/locally/ gives."
        )
    count = torch.cuda.device_count()
    if not count:
        raise NetvizError(
            f"{keyword('device', name)} needs an NVIDIA GPU, and none was found.\n"
            f"Use {keyword('device', 'cpu')}, or check the driver with nvidia-smi."
        )
    if index >= count:
        names = ", ".join(f"cuda:{number}" for number in range(count))
        raise NetvizError(
            f"There is no GPU {name} here, only {names}.\nGive {keyword('device')} one of those, or cpu."
        )
    # The count includes a GPU whose driver is too old, and one for which this build has no code.
    try:
        torch.ones(1, device=name).sum().item()
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise NetvizError(
            f"{keyword('device', name)} found a GPU, but it cannot start: {reason}.\n"
            f"Use {keyword('device', 'cpu')}, or check with nvidia-smi that the GPU is free and that its "
            f"driver has CUDA {torch.version.cuda}. https://pytorch.org/get-started/locally/ has other "
            "builds."
        ) from None


@contextmanager
def threads_for(work: int) -> Iterator[None]:
    """Small products run fastest on one thread, and then give the same result on any number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if work >= WORK_FOR_THREADS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def repeated(step: Callable[[], None], device: torch.device) -> Iterator[None]:
    """Take one step each time this is advanced. `step` must always work on the same tensors.

    A small step on a GPU is nearly all launch overhead, so there it is captured once and replayed.
    """
    if device.type == "cuda":
        stream, graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
        for _ in range(WARM_UP):
            stream.wait_stream(torch.cuda.current_stream(device))
            with torch.cuda.stream(stream):
                step()
            torch.cuda.current_stream(device).wait_stream(stream)
            yield
        with torch.cuda.device(device), torch.cuda.graph(graph, stream=stream, capture_error_mode="relaxed"):
            step()
        step = graph.replay
    while True:
        step()
        yield
