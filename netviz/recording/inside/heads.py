"""Finding attention: in torch's two functions for it, or as a softmax whose result mixes values."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.weak import WeakIdKeyDictionary

from netviz.recording.inside.measurement import WatchedPart
from netviz.recording.inside.watch import Operation
from netviz.recording.model.models import RunningModule
from netviz.recording.tracing.operations import ELEMENTWISE, RESHAPES, TRANSPOSES
from netviz.runfile.inside import MOST_PATCHES, MOST_TOKENS

MOST_HEADS, LONGEST = 4096, 131_072
"""The limits on the heads of a whole model that are stored, and on the keys of one attention."""
PRODUCTS = ("matmul", "bmm", "baddbmm")
MIXES = (*PRODUCTS, "einsum", "mul")
KEEPS_SCORES = ELEMENTWISE | RESHAPES | TRANSPOSES | {"where"}
READERS = ("linear", "addmm", "matmul", "lstm", "gru", "rnn_tanh", "rnn_relu", "multi_head_attention_forward")
SDPA_ARGUMENTS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")


@dataclass(frozen=True, eq=False)
class TokenBatch:
    """The tokens that one call of an embedding has looked up."""

    ids: Tensor
    embedding: tuple[int, int]
    """Its weight's id, and its rows."""


@dataclass(frozen=True)
class HeardAttention:
    """One use of attention."""

    name: str
    """Of the module that has computed it."""
    weights: Tensor
    """(..., queries, keys). The first axes hold the examples and the heads. The others may be cut short."""
    queries: int
    keys: int
    """How many there were of each."""
    vectors: tuple[Tensor, ...] = ()
    """The queries, keys and values where they are known, each (..., tokens, units) like the weights."""
    asking: TokenBatch | None = None
    asked: TokenBatch | None = None
    """The tokens behind the queries, and behind the keys."""


class AttentionFinder:
    """Finds the attention in a pass.

    Torch's functions are asked again for their weights, so that the model's own pass is not changed.
    """

    def __init__(
        self,
        model: nn.Module,
        most_queries: int,
        report: Callable[[HeardAttention], None],
        part: WatchedPart | None,
    ) -> None:
        """With a `part`, it may leave the rows after its examples at 0. Without one, it follows tokens."""
        self._running, self._most_queries, self._report = RunningModule(model), most_queries, report
        self._part = part
        self._tokens: Any = WeakIdKeyDictionary()
        self._factors: Any = WeakIdKeyDictionary()
        """Of scores, the queries and the keys whose product they are."""
        self._unused: Any = WeakIdKeyDictionary()
        """Results of a softmax that have mixed nothing yet, and what has been made of them since."""
        self.embeddings: set[tuple[int, int]] = set()
        """Those of all the tokens that layers have read."""
        self._reported: list[HeardAttention] = []
        self.is_past_limits = False
        """Some attention was too large to be asked for its weights."""

    def before(self, operation: Operation) -> None:
        pass

    def after(self, operation: Operation, results: list[Tensor]) -> None:
        name, result = operation.name, results[0]
        if self._part is None:
            self._follow_tokens(operation, results)
        if name == "scaled_dot_product_attention":
            self._hear_sdpa(operation)
        elif name == "multi_head_attention_forward":
            self._hear_multi_head(operation)
        elif name == "softmax" and result.ndim > 1:
            self._hear_softmax(operation, result)
        elif name in MIXES and self._hear_mix(operation):
            return
        elif name in PRODUCTS and min(tensor.ndim for tensor in operation.tensors[-2:]) > 2:
            queries, keys = operation.tensors[-2:]
            self._factors[result] = queries, keys.mT
        elif name in KEEPS_SCORES:
            for known in (self._factors, self._unused):
                if found := next(filter(None, map(known.get, operation.tensors)), None):
                    known[result] = found

    def _follow_tokens(self, operation: Operation, results: list[Tensor]) -> None:
        """Give each result the tokens of the first argument that has any, as a residual stream does."""
        tokens = next(filter(None, map(self._tokens.get, operation.tensors)), None)
        if operation.name == "embedding" and _are_tokens(operation.tensors[0]):
            ids, weight = operation.tensors[:2]
            tokens = TokenBatch(ids, (id(weight), len(weight)))
        elif tokens and operation.name in READERS:
            self.embeddings.add(tokens.embedding)
        if tokens:
            for result in results:
                self._tokens[result] = tokens

    def _is_within_limits(self, heads: int, keys: int) -> bool:
        is_within = heads <= MOST_HEADS and keys <= LONGEST
        self.is_past_limits |= not is_within
        return is_within

    def _wanted(self, keys: int) -> tuple[int, int]:
        """How many queries and keys can be stored. More would take memory by the square of the length."""
        return (self._most_queries, keys) if keys <= MOST_PATCHES else (MOST_TOKENS, MOST_TOKENS)

    def _hear_sdpa(self, operation: Operation) -> None:
        """Report a call of torch's attention, which gives its own weights if its values are the identity."""
        given = dict(zip(SDPA_ARGUMENTS, operation.args, strict=False)) | operation.kwargs
        query, key, value = (given[name] for name in SDPA_ARGUMENTS[:3])
        length = key.shape[-2]
        if not self._is_within_limits(query.shape[-3] if query.ndim > 3 else 1, length):
            return
        queries, keys = self._wanted(length)
        rows = slice(None)
        if self._part and query.ndim == key.ndim == 4 and len(query) == self._part.size:
            rows = slice(self._part.examples.max() + 1)
        few_keys = key[rows].float()
        identity = torch.eye(length, keys, device=key.device).expand(*few_keys.shape[:-1], -1)
        given |= {"query": query[..., :queries, :][rows].float(), "key": few_keys}
        given |= {"value": identity, "dropout_p": 0.0}
        if (mask := given.get("attn_mask")) is not None:
            mask = mask[..., :queries, :] if mask.ndim > 1 else mask
            mask = mask[rows] if mask.ndim == 4 else mask
            given["attn_mask"] = mask.float() if mask.is_floating_point() else mask
        with sdpa_kernel(SDPBackend.MATH):
            weights = operation.function(**given)
        if rows.stop:
            weights = nn.functional.pad(weights, (0,) * 7 + (len(query) - len(weights),))
        heard = HeardAttention(self._name(), weights, query.shape[-2], length, (query, key, value))
        self._report(replace(heard, asking=self._tokens.get(query), asked=self._tokens.get(value)))

    def _hear_multi_head(self, operation: Operation) -> None:
        given = inspect.signature(operation.function).bind(*operation.args, **operation.kwargs).arguments
        query, key, value = (given[name] for name in SDPA_ARGUMENTS[:3])
        if not self._is_within_limits(given["num_heads"], len(key)):
            return
        queries, _ = self._wanted(len(key))
        given |= {"need_weights": True, "average_attn_weights": False, "training": False}
        if len(query) > queries:
            given["query"] = query[:queries]
            if given.get("attn_mask") is not None:
                given["attn_mask"] = given["attn_mask"][..., :queries, :]
        weights = operation.function(**given)[1]
        vectors = _projected(given) if weights.ndim == 4 else ()
        heard = HeardAttention(self._name(), weights, len(query), weights.shape[-1], vectors)
        self._report(replace(heard, asking=self._tokens.get(query), asked=self._tokens.get(value)))

    def _hear_softmax(self, operation: Operation, result: Tensor) -> None:
        """Keep a softmax as possible attention. It runs over the keys, and the queries lie beside those."""
        axis = operation.args[1] if len(operation.args) > 1 else operation.kwargs.get("dim")
        if axis is None:
            return
        keys = axis % result.ndim
        if result.ndim == 2:  # one query for each example
            weights = result.movedim(keys, -1)[:, None]
        else:
            queries = result.ndim - 1 if keys == result.ndim - 2 else keys - 1
            weights = result.movedim((queries, keys), (-2, -1))
        factors = self._factors.get(operation.tensors[0], ())
        asking = self._tokens.get(result)
        query_count, key_count = weights.shape[-2:]
        self._unused[result] = HeardAttention(self._name(), weights, query_count, key_count, factors, asking)

    def _hear_mix(self, operation: Operation) -> bool:
        """True if the operation weighs values by a softmax."""
        weights = next((tensor for tensor in operation.tensors if tensor in self._unused), None)
        values = next((tensor for tensor in reversed(operation.tensors) if tensor is not weights), None)
        if weights is None or values is None:
            return False
        if operation.name == "mul" and values.numel() <= weights.numel():  # a mask or a scale
            return False
        heard = self._unused[weights]
        if not any(heard is earlier for earlier in self._reported):
            self._reported.append(heard)
            is_usual = heard.vectors and operation.name in PRODUCTS and values is operation.tensors[-1]
            vectors = (*heard.vectors, values) if is_usual else ()
            self._report(replace(heard, vectors=vectors, asked=self._tokens.get(values)))
        return True

    def _name(self) -> str:
        return self._running.innermost(beside=nn.Softmax)[0] or "attention"


def _projected(given: dict[str, Any]) -> tuple[Tensor, ...]:
    """The queries, keys and values of a multi-head attention with these arguments, if one matrix has all."""
    if given["in_proj_weight"] is None:
        return ()
    sources = [given[name] for name in SDPA_ARGUMENTS[:3]]
    biases = [None] * 3 if given["in_proj_bias"] is None else given["in_proj_bias"].chunk(3)
    projected = map(nn.functional.linear, sources, given["in_proj_weight"].chunk(3), biases, strict=True)
    return tuple(torch.unflatten(each, -1, (given["num_heads"], -1)).movedim(0, 2) for each in projected)


def _are_tokens(ids: Tensor) -> bool:
    """Whether these ids are tokens. Positions and segments rise evenly or not at all."""
    steps = ids.diff().flatten() if ids.ndim == 2 else ids.new_zeros(0)
    return bool((steps != steps[:1]).any())
