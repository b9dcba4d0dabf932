"""The ops that PyTorch rewrites into others before Heddle sees them."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import _decomp

from heddle.torch import _ops  # noqa: F401 (fills the table)
from heddle.torch._rewrites import REWRITES
from heddle.torch._table import LOWERINGS

# Beyond those that lead to the Core ATen set.
_MORE = """
    _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional _log_softmax
    _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _softmax batch_norm_backward elu gelu grid_sampler_2d
    hardtanh leaky_relu linalg_vector_norm native_batch_norm native_group_norm native_layer_norm
    upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d
    upsample_nearest3d upsample_nearest2d_backward upsample_trilinear3d
"""


def _keep_fresh(target: Any, decompose: Callable[..., Any]) -> Callable[..., Any]:
    """A decomposition with nothing to do may return its argument, where eager makes a copy."""

    def call(*args: Any, **kwargs: Any) -> Any:
        result = decompose(*args, **kwargs)
        is_shared = isinstance(result, torch.Tensor) and any(
            isinstance(one, torch.Tensor) and torch._C._is_alias_of(result, one) for one in args
        )
        return result.clone() if is_shared else result

    may_share = any(one.alias_info for one in target._schema.returns)
    return decompose if may_share or torch._export.utils._is_cia_op(target) else call


@functools.cache
def _make_table() -> dict[Any, Callable[..., Any]]:
    more = [
        getattr(torch.ops.aten, name) for name in _MORE.split() if hasattr(torch.ops.aten, name)
    ]
    table = {**_decomp.core_aten_decompositions(), **_decomp.get_decompositions(more)}
    # Random ops stay whole, and so draw the numbers that they do in eager.
    return {
        target: _keep_fresh(target, function)
        for target, function in table.items()
        if target not in LOWERINGS
        and (
            torch.Tag.nondeterministic_seeded not in target.tags
            or torch._export.utils._is_cia_op(target)
        )
    } | REWRITES


def get_decompositions() -> dict[Any, Callable[..., Any]]:
    return dict(_make_table())
