"""PyTorch's fused attentions, in the form that the compiler makes one kernel of."""

import functools
import math
from typing import Any

import torch

from heddle.torch._ops.products import multiply_for
from heddle.torch._scalars import Scalar, UnsupportedError, widen
from heddle.torch._table import Op, bind, find_overloads, lowers
from heddle.torch._tensors import Tensor, list_dims

_KINDS = "flash_attention_for_cpu", "flash_attention", "efficient_attention", "cudnn_attention"
NAMES = [f"_scaled_dot_product_{kind}" for kind in _KINDS]
# The loops: the batch, the heads of keys, those of queries that share one, and then these.
_HEADS, _QUERY, _KEY, _DEPTH = (0, 1, 2), 3, 4, 5


def _attend(target: Any, op: Op, *arguments: Any) -> list[Tensor | None]:
    given, builder = bind(target, arguments, {}), op.builder
    query, key, value = arguments[:3]
    bias, is_causal = given.get("attn_mask", given.get("attn_bias")), given["is_causal"]
    if given["dropout_p"]:
        raise UnsupportedError("it has dropout")
    if query.rank != 4 or key.size == 0 or not query.shape[0] == key.shape[0] == value.shape[0]:
        raise UnsupportedError("its operands are empty, broadcast or not of rank 4")
    batch, heads, queries, depth = query.shape
    _, shared, keys, _ = key.shape
    if is_causal and queries != keys and "return_debug_mask" in given:
        raise UnsupportedError("its causal mask is not square")
    wide, square = widen(query.dtype), [batch, shared, heads // shared, queries, keys]
    scale = 1 / math.sqrt(depth) if given["scale"] is None else given["scale"]
    multiply = multiply_for(op, wide, op.settings.product_precision)

    loops = [*square, depth]
    query = query.split([*square[:-1], depth]).within(loops, [*_HEADS, _QUERY, _DEPTH])
    key = key.within(loops, [0, 1, _KEY, _DEPTH])
    dots = builder.reduce(loops, [_DEPTH], wide, "add", multiply, query, key, order=range(6))
    biases = [bias.broadcast([batch, heads, queries, keys]).split(square)] if bias else []

    def score(dot: Scalar, row: Scalar, column: Scalar, *added: Scalar) -> Scalar:
        logit = sum(added, dot * scale)
        return (column <= row).select(logit, -math.inf) if is_causal else logit

    logits = builder.map(square, wide, score, dots.split(square), *list_dims(square)[-2:], *biases)
    peak = builder.reduce(square, [_KEY], wide, "max", lambda a: a, logits)
    powers = builder.map(square, wide, lambda a, b: (a - b).apply("math.exp"), logits, peak)
    total = builder.reduce(square, [_KEY], wide, "add", lambda a: a, powers)
    weights = builder.map(square, wide, lambda a, b: a / b, powers, total)
    logs = builder.map(peak.shape, wide, lambda a, b: a + b.apply("math.log"), peak, total)
    hides = builder.reduce(square, [_KEY], torch.bool, "min", lambda a: a.equals(-math.inf), logits)
    weights, logs = (
        builder.map(x.shape, wide, lambda a, test: test.select(0, a), x, hides)
        for x in (weights, logs)
    )

    loops = [*square, value.shape[-1]]
    weights = builder.convert(weights, value.dtype).within(loops, range(5))
    value = value.within(loops, [0, 1, _KEY, _DEPTH])
    # Eager often stores the heads side by side, as the next product wants them.
    is_across = op.out.strides[1] < op.out.strides[2]
    order = [0, _QUERY, 1, 2, _DEPTH, _KEY] if is_across else [*_HEADS, _QUERY, _DEPTH, _KEY]
    sums = builder.reduce(loops, [_KEY], wide, "add", multiply, weights, value, order=order)
    has_logs = op.outs[1] is not None and op.outs[1].size == logs.size
    return [sums, logs if has_logs else None]


for name in NAMES:
    for overload in find_overloads(name):
        lowers(name)(functools.partial(_attend, overload))
