"""Decompositions where PyTorch has none, or one that differs from eager."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import _decomp
from torch._prims_common import suggest_memory_format
from torch.nn import functional

from heddle.torch._ops import attention
from heddle.torch._scalars import widen
from heddle.torch._table import bind, find_overloads

REWRITES: dict[Any, Callable[..., Any]] = {}


def _add(names: str, rewrite: Callable[..., Any]) -> None:
    """`rewrite` gets the op's arguments by name, and may give `NotImplemented`."""
    for target in find_overloads(names):
        REWRITES[target] = lambda *args, op=target, **kwargs: rewrite(bind(op, args, kwargs))


def _attend_backward(given: dict[str, Any]) -> Any:
    """Computes the weights again, so that the forward kernel need save nothing."""
    gradient, query, key, value, *_ = given.values()
    bias: Any = given.get("attn_mask", given.get("attn_bias"))
    is_skewed = given["is_causal"] and query.size(-2) != key.size(-2) and "cum_seq_q" in given
    if given["dropout_p"] or is_skewed:
        return NotImplemented
    dtype, wide, groups = query.dtype, widen(query.dtype), query.size(1) // key.size(1)
    scale = 1 / math.sqrt(query.size(-1)) if given["scale"] is None else given["scale"]
    key, value = (x[:, :, None].expand(-1, -1, groups, -1, -1).flatten(1, 2) for x in (key, value))
    scores = query.to(wide) @ key.to(wide).mT * scale
    if bias is not None:
        scores = scores + bias
    if given["is_causal"]:
        scores = scores.where(torch.ones_like(scores, dtype=torch.bool).tril(), -math.inf)
    weights = torch.ops.aten._safe_softmax(scores, -1)
    of_weights = gradient.to(wide) @ value.to(wide).mT
    of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True))
    of_dots = (of_scores * scale).to(dtype)
    shared = of_dots.mT @ query, weights.to(dtype).mT @ gradient
    results = [of_dots @ key, *(x.unflatten(1, (-1, groups)).sum(2) for x in shared)]
    if "grad_input_mask" in given:
        is_wanted = bias is not None and given["grad_input_mask"][3]
        results.append(of_scores.sum_to_size(bias.shape).to(bias.dtype) if is_wanted else None)
    return tuple(results)


def _encode(given: dict[str, Any]) -> Any:
    """The fast path of `nn.TransformerEncoderLayer`, to which all of a mask but zeros hides."""
    x, mask = given["src"], given["mask"]
    if x.is_nested or x.dim() != 3:
        return NotImplemented
    if mask is not None and given["mask_type"] == 1:
        mask = mask[:, None, None]

    def get_weights(name: str) -> tuple[Any, Any]:
        return given[name.format("weight")], given[name.format("bias")]

    def attend(x: Any) -> Any:
        parts = functional.linear(x, *get_weights("qkv_{}")).chunk(3, -1)
        query, key, value = (
            one.unflatten(-1, (given["num_heads"], -1)).transpose(1, 2) for one in parts
        )
        scores = query.to(widen(x.dtype)) @ key.to(widen(x.dtype)).mT * query.size(-1) ** -0.5
        if mask is not None:
            scores = scores.masked_fill(mask.bool(), -math.inf)
        heads = scores.softmax(-1).to(x.dtype) @ value
        return functional.linear(heads.transpose(1, 2).flatten(2), *get_weights("proj_{}"))

    def feed(x: Any) -> Any:
        activate = functional.gelu if given["use_gelu"] else functional.relu
        hidden = activate(functional.linear(x, *get_weights("ffn_{}_1")))
        return functional.linear(hidden, *get_weights("ffn_{}_2"))

    def normalize(x: Any, name: str) -> Any:
        return functional.layer_norm(x, x.shape[-1:], *get_weights(name), given["eps"])

    for block, name in (attend, "norm_{}_1"), (feed, "norm_{}_2"):
        x = x + block(normalize(x, name)) if given["norm_first"] else normalize(x + block(x), name)
    return x


def _pool_evenly(given: dict[str, Any]) -> Any:
    x, counts = given.values()
    pairs = list(zip(x.shape[-2:], counts, strict=True))
    if any(count == 0 or size % count for size, count in pairs):
        return NotImplemented
    return torch.ops.aten.max_pool2d_with_indices(x, [size // count for size, count in pairs])


def _write_slices(target: Any, given: dict[str, Any]) -> Any:
    """Only `index_fill` counts a negative index from the end, but all three decompositions do."""
    x, dim, index, source, *_ = given.values()
    wraps = target.overloadpacket is torch.ops.aten.index_fill
    other = index + torch.atleast_1d(x).size(dim) if wraps else torch.iinfo(index.dtype).max
    index = index.where(index >= 0, other)
    scale = {"alpha": given["alpha"]} if "alpha" in given else {}
    return _decomp.decomposition_table[target](x, dim, index, source, **scale)


def _unpool(given: dict[str, Any]) -> Any:
    """PyTorch's decomposition would let an index reach other channels."""
    x, indices, sizes, *_ = given.values()
    first = x.dim() - len(sizes)
    planes = x.new_zeros(*x.shape[:first], math.prod(sizes))
    result = planes.scatter(-1, indices.flatten(first), x.flatten(first)).unflatten(-1, sizes)
    return result.contiguous(memory_format=suggest_memory_format(x)) if len(sizes) == 2 else result


def _apply_to_each(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    values = given.values()
    count = max(len(one) for one in values if isinstance(one, list | tuple))
    columns = [one if isinstance(one, list | tuple) else [one] * count for one in values]
    return [function(*row) for row in zip(*columns, strict=True)]


_SAME_NAMES = """abs acos asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1 floor
    frac lerp log log10 log1p log2 mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt
    tan tanh trunc"""
# What each `_foreach` op, which optimizers use on a GPU, does to one tensor.
_FOR_EACH: dict[str, Callable[..., Any]] = {
    name: getattr(torch, name) for name in _SAME_NAMES.split()
} | {
    "add": lambda a, b, alpha=1: torch.add(a, b, alpha=alpha),
    "sub": lambda a, b, alpha=1: torch.sub(a, b, alpha=alpha),
    "addcmul": lambda a, b, c, value: torch.addcmul(a, b, c, value=value),
    "addcdiv": lambda a, b, c, value: torch.addcdiv(a, b, c, value=value),
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, order, dtype: torch.linalg.vector_norm(x, order, dtype=dtype),
    "copy": torch.ops.aten.copy,
    "zero": torch.zeros_like,
}

for name, function in _FOR_EACH.items():
    kinds = ["default", "List", "Scalar", "ScalarList", "ScalarAndTensor"]
    # For these two, that overload packs the numbers of all the tensors into one.
    kinds += [] if name.startswith("addc") else ["Tensor"]
    overloads = " ".join(f"_foreach_{name}.{kind}" for kind in kinds)
    _add(overloads, functools.partial(_apply_to_each, function))
_add(" ".join(f"{name}_backward" for name in attention.NAMES), _attend_backward)
for name in "index_add", "index_copy", "index_fill.int_Scalar", "index_fill.int_Tensor":
    _add(name, functools.partial(_write_slices, *find_overloads(name)))
_add("max_unpool2d max_unpool3d", _unpool)
_add("adaptive_max_pool2d", _pool_evenly)
_add("_transformer_encoder_layer_fwd", _encode)
_add(
    "_weight_norm_interface_backward",
    lambda given: torch.ops.aten._weight_norm_differentiable_backward(*given.values()),
)
