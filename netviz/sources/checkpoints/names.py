"""What a state dict's names say about its layers."""

import re

from netviz.runfile.header import Node
from netviz.sources.checkpoints.opened import Shapes

WRAPPERS = re.compile(r"^(module\.)+|_orig_mod\.|_fsdp_wrapped_module\.|(modules_to_save\.)?default\.")
BUFFERS = re.compile(r"(^|\.)(running_mean|running_var|inv_freq|masked_bias|attn\.bias|weight_[uv])$")
CONTAINERS = {"app", "model", "module", "net", "base_model", "state_dict"}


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
    """The node of one layer. A kind is claimed only where the shapes prove it."""
    weight, bias = (shapes.get(roles.get(role, "")) for role in ("weight", "bias"))
    if weight and len(weight) == 1 and roles["weight"] != name:
        return Node(name, "norm", weight[0], roles)
    if weight and len(weight) > 1 and bias in (weight[:1], weight[1:2]) and bias:
        return Node(
            name, "dense" if len(weight) == 2 else "conv", bias[0], roles, transposed=bias != weight[:1]
        )
    return Node(name, "weights", parameters=roles)
