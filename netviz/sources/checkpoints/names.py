"""What a state dict's names say: which layers there are, and which tensor of a model each one is."""

import re
from collections.abc import Mapping

from torch import Tensor, nn

from netviz.errors import NetvizError
from netviz.runfile.header import Node
from netviz.sources.checkpoints.formats import Checkpoint

WRAPPERS = re.compile(r"^(module\.)+|_orig_mod\.|_fsdp_wrapped_module\.|(modules_to_save\.)?default\.")
BUFFERS = re.compile(r"(^|\.)(running_mean|running_var|inv_freq|masked_bias|attn\.bias|weight_[uv])$")
CONTAINERS = {"app", "model", "module", "net", "base_model", "state_dict"}
type Shapes = Mapping[str, tuple[int, ...]]


def plain_names(shapes: Shapes) -> dict[str, str]:
    """For each weight's name without its wrappers, the stored one."""
    names = {
        WRAPPERS.sub("", name): name
        for name, shape in shapes.items()
        if all(shape) and not BUFFERS.search(name)
    }
    while len(first := {name.partition(".")[0] for name in names}) == 1 and first <= CONTAINERS:
        names = {name.partition(".")[2]: stored for name, stored in names.items()}
    return names


def nodes_by_name(shapes: Shapes) -> tuple[Node, ...]:
    layers: dict[str, dict[str, str]] = {}
    for name in shapes:
        owner, _, role = name.rpartition(".")
        layers.setdefault(owner or name, {})[role if owner else "weight"] = name
    return tuple(_node(name, roles, shapes) for name, roles in layers.items())


def _node(name: str, roles: dict[str, str], shapes: Shapes) -> Node:
    """A kind is claimed only where the shapes prove it."""
    weight, bias = (shapes.get(roles.get(role, "")) for role in ("weight", "bias"))
    if weight and len(weight) == 1 and roles["weight"] != name:
        return Node(name, "norm", weight[0], roles)
    if weight and len(weight) > 1 and bias in (weight[:1], weight[1:2]) and bias:
        return Node(
            name, "dense" if len(weight) == 2 else "conv", bias[0], roles, transposed=bias != weight[:1]
        )
    return Node(name, "weights", parameters=roles)


def matched(model: nn.Module, source: Checkpoint) -> dict[str, Tensor]:
    """The model's tensor for each stored name. Whatever it trains must be there."""
    own = {
        WRAPPERS.sub("", name): t
        for name, t in model.state_dict(keep_vars=True).items()
        if isinstance(t, Tensor)
    }
    stored = {WRAPPERS.sub("", name): name for name in source.shapes}
    prefixes = {".".join([*name.split(".")[:depth], ""]) for name in stored for depth in range(4)}
    prefix = max(sorted(prefixes), key=lambda prefix: sum(prefix + name in stored for name in own))
    found = {stored[prefix + name]: tensor for name, tensor in own.items() if prefix + name in stored}
    covered = set(map(id, found.values()))
    for name, weight in model.named_parameters():
        if id(weight) not in covered and (weight.requires_grad or not found):
            raise NetvizError(f"{source.path} has no weight for the model's {name}.")
    for name, tensor in found.items():
        if tuple(tensor.shape) != source.shapes[name]:
            raise NetvizError(
                f"{name} is {source.shapes[name]} in {source.path}, and {tuple(tensor.shape)} in the model."
            )
    return found
