"""The ops that PyTorch rewrites into others before Heddle sees them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import _decomp

from heddle.torch._ops import attention
from heddle.torch._scalars import widen
from heddle.torch._table import LOWERINGS, bind, find_overloads

# Beyond those that lead to the Core ATen set.
_MORE = """
    _batch_norm_no_update _batch_norm_with_update
    _batch_norm_with_update_functional _log_softmax _native_batch_norm_legit
    _native_batch_norm_legit_functional _native_batch_norm_legit_no_training _softmax
    batch_norm_backward elu gelu grid_sampler_2d hardtanh leaky_relu linalg_vector_norm
    native_batch_norm native_group_norm native_layer_norm upsample_bicubic2d upsample_bilinear2d
    upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d
    upsample_nearest2d_backward upsample_trilinear3d
"""


def _attend_backward(target: Any, *args: Any, **kwargs: Any) -> Any:
    """Computes the weights again, so that the forward kernel need save nothing."""
    given = bind(target, args, kwargs)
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


@functools.cache
def _make_table() -> dict[Any, Callable[..., Any]]:
    more = [
        getattr(torch.ops.aten, name) for name in _MORE.split() if hasattr(torch.ops.aten, name)
    ]
    table = {**_decomp.core_aten_decompositions(), **_decomp.get_decompositions(more)}
    for name in attention.NAMES:
        for target in find_overloads(f"{name}_backward"):
            table[target] = functools.partial(_attend_backward, target)
    # Random ops stay whole, and so draw the numbers that they do in eager.
    return {
        target: function
        for target, function in table.items()
        if target not in LOWERINGS
        and (
            torch.Tag.nondeterministic_seeded not in target.tags
            or torch._export.utils._is_cia_op(target)
            or isinstance(function, functools.partial)
        )
    }


def get_decompositions() -> dict[Any, Callable[..., Any]]:
    return dict(_make_table())
