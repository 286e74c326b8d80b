"""What torch's functions do to units, by the functions' names."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from netviz.recording.tensors import map_tensors, tensors_in
from netviz.recording.tracing.flow import MAX_LABELS, Activation, Flow, merged, pooled


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


COPIES = _names(
    "to type type_as float double half bfloat16 long int bool cpu cuda contiguous clone detach data"
)
ELEMENTWISE = COPIES | _names("""
    add sub subtract rsub mul multiply div truediv divide neg requires_grad masked_fill nan_to_num
    dropout dropout1d dropout2d dropout3d alpha_dropout feature_alpha_dropout batch_norm instance_norm
""")
ACTIVATIONS = _names("""
    sigmoid tanh relu relu6 leaky_relu elu selu celu gelu silu mish softplus softsign hardtanh hardswish
    hardsigmoid log_sigmoid softmax log_softmax softmin rrelu threshold hardshrink softshrink tanhshrink
    sin cos exp log abs sqrt square pow clamp clip clamp_min erf sign
""")
OPTIONS = {
    "leaky_relu": ("negative_slope",),
    "elu": ("alpha",),
    "celu": ("alpha",),
    "gelu": ("approximate",),
    "softplus": ("beta", "threshold"),
    "hardtanh": ("min_val", "max_val"),
}
RESHAPES = _names("view view_as reshape reshape_as flatten unflatten squeeze unsqueeze ravel")
TRANSPOSES = _names("t T mT transpose swapaxes swapdims permute")
MOVES = TRANSPOSES | _names("""
    getitem movedim moveaxis narrow select index_select split chunk unbind tensor_split flip roll
    cat concat concatenate stack hstack vstack column_stack expand expand_as repeat repeat_interleave tile
""")
REDUCTIONS = _names("mean sum amax amin max min")
SHAPED_BY_SECOND = _names("to type_as view_as reshape_as expand_as")


def plain_name(function: Callable[..., Any]) -> str:
    """One name for all forms of a function: `relu` for `torch.relu_` and `F.relu`, `add` for `__radd__`."""
    name: str = getattr(function, "__name__", "")
    if name == "__get__":  # a property, such as Tensor.T
        name = getattr(function, "__self__").__name__  # noqa: B009
    return re.sub(r"^__[ir](?=add|sub|mul|div|truediv|matmul|pow)", "", name).strip("_")


def data_arguments(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
    """The tensors whose values matter, and not just their shape or type."""
    if name.endswith("_like") or name.startswith("new_"):
        return []
    return list(tensors_in(args[:1] if name in SHAPED_BY_SECOND else (args, kwargs)))


def activation(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Activation:
    given = dict(zip(OPTIONS.get(name, ()), args[1:], strict=False)) | kwargs
    options = {key: given[key] for key in OPTIONS.get(name, ()) if key in given}
    return name, tuple(
        (key, value if isinstance(value, str) else float(value)) for key, value in options.items()
    )


def moved(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    results: list[Tensor],
    flow_of: Callable[[Tensor], Flow],
) -> list[Flow]:
    """The flow of each result of an operation that only moves elements about."""
    data, rest = (args[0], args[1:]) if args else (None, ())
    whole = merged([flow_of(tensor) for tensor in tensors_in((args, kwargs))])
    steered = any(flow_of(tensor).sources for tensor in tensors_in((rest, kwargs)))
    if steered or "out" in kwargs or max(result.numel() for result in results) > MAX_LABELS:
        return [whole] * len(results)
    labels = map_tensors(lambda tensor: flow_of(tensor).labels_like(tensor), data)
    rest, kwargs = map_tensors(Tensor.cpu, (rest, kwargs))
    return [whole.relabelled(twin) for twin in tensors_in(function(labels, *rest, **kwargs))]


def reshaped(flow: Flow, result: Tensor) -> Flow:
    if flow.labels is not None:
        with suppress(RuntimeError):  # a view costs nothing, but is not always possible
            reshape = flow.labels.reshape if result.numel() <= MAX_LABELS else flow.labels.view
            return Flow(flow.sources, reshape(result.shape))
    return flow.mixed()


def resampled(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], flow: Flow, result: Tensor) -> Flow:
    """The flow after pooling, resizing or averaging, which may keep units apart. All else mixes them."""
    labels = flow.labels
    if labels is None or not labels.ndim or not labels.numel():
        return flow.mixed()
    axes = list(range(labels.ndim))
    dims = args[1] if len(args) > 1 else kwargs.get("dim", kwargs.get("axis"))
    if pool := re.fullmatch(r".*(?<!un)pool(\d)d.*", name):
        axes = axes[-int(pool[1]) :]
    elif name == "interpolate":
        axes = axes[2:]
    elif name == "pad":
        widths = args[1] if len(args) > 1 else kwargs["pad"]
        axes = [axes[-1 - n // 2] for n, width in enumerate(widths) if width]
    elif name in REDUCTIONS and isinstance(dims, int | list | tuple) and dims != ():
        axes = [axes[dim] for dim in ([dims] if isinstance(dims, int) else dims)]
    else:
        return flow.mixed()
    labels = pooled(labels, sorted(set(axes)))
    labels = labels if labels.ndim == result.ndim else torch.squeeze(labels, axes)
    return Flow(flow.sources, labels.expand(result.shape))
