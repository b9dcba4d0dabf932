"""Convolutions of any rank, and their gradients. Each is one product over windows."""

from collections.abc import Sequence
from typing import Any

from heddle.torch._graph import Meta
from heddle.torch._ops.products import multiply_for
from heddle.torch._ops.windows import Windows
from heddle.torch._scalars import widen
from heddle.torch._table import Op, lowers
from heddle.torch._tensors import Shape, Tensor

# The loops start with these; the positions and then the taps follow.
_BATCH, _GROUP, _OUT, _IN = range(4)


class _Product:
    """Of windows (batch, in, positions, taps), filters (out, in, taps) and (batch, out, ...)."""

    def __init__(self, op: Op, patches: Tensor, groups: int, channels: int) -> None:
        batch, inputs, *rest = patches.shape
        self.op, rank = op, len(rest) // 2
        self.shape = [batch, groups, channels // groups, inputs // groups, *rest]
        self.places, self.taps = list(range(4, 4 + rank)), list(range(4 + rank, 4 + 2 * rank))
        self.patches = self.spread(patches, [_BATCH, _GROUP, _IN, *self.places, *self.taps])

    def spread(self, x: Tensor, dims: Shape) -> Tensor:
        return x.split([self.shape[dim] for dim in dims]).within(self.shape, dims)

    def sum(self, other: Tensor, kept: Shape, summed: Shape, out: Meta) -> Tensor:
        """The result's dimensions are `kept`. It lies in that order, or with channels last."""
        order, dtype = [*kept, *summed], widen(out.dtype)
        if out.strides[1] == 1 and out.shape[1] > 1:
            last = [_GROUP, _OUT] if _BATCH in kept else [_IN]
            order = [*sorted(kept, key=last.__contains__), *sorted(summed, key=_IN.__eq__)]
        multiply = multiply_for(self.op, dtype, self.op.settings.convolution_precision)
        pair = (self.patches, other) if _BATCH in kept else (other, self.patches)
        sums = self.op.builder.reduce(
            self.shape, summed, dtype, "add", multiply, *pair, order=order
        )
        return self.op.builder.reshape(sums, out.shape)


def _convolve(
    op: Op, x: Tensor, filters: Tensor, windows: Windows, groups: int, is_back: bool, out: Meta
) -> Tensor:
    patches = (windows.gather_back if is_back else windows.gather)(op.builder, x, out.shape[2:])
    product = _Product(op, patches, groups, out.shape[1])
    channels = [_IN, _OUT] if is_back else [_OUT, _IN]
    filters = product.spread(filters, [_GROUP, *channels, *product.taps])
    return product.sum(filters, [_BATCH, _GROUP, _OUT, *product.places], [_IN, *product.taps], out)


@lowers("convolution")
def _forward(op: Op, x: Tensor, filters: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    strides, padding, dilation, is_transposed, _, groups = settings
    windows = Windows(filters.shape[2:], strides, padding, dilation)
    sums = _convolve(op, x, filters, windows, groups, is_transposed, op.out)
    if bias is None:
        return sums
    bias = bias.within(sums.shape, [1])
    return op.builder.map(sums.shape, op.out.dtype, lambda a, b: a + b, sums, bias)


@lowers("convolution_backward")
def _backward(
    op: Op, dy: Tensor, x: Tensor, filters: Tensor, *rest: Any
) -> Sequence[Tensor | None]:
    _, strides, padding, dilation, is_transposed, _, groups, _ = rest
    windows, builder = Windows(filters.shape[2:], strides, padding, dilation), op.builder
    results: list[Tensor | None] = [None] * 3
    if out := op.outs[0]:
        results[0] = _convolve(op, dy, filters, windows, groups, not is_transposed, out)
    if out := op.outs[1]:
        large, small = (dy, x) if is_transposed else (x, dy)
        patches = windows.gather(builder, large, small.shape[2:])
        product = _Product(op, patches, groups, small.shape[1])
        small = product.spread(small, [_BATCH, _GROUP, _OUT, *product.places])
        kept, summed = [_GROUP, _OUT, _IN, *product.taps], [_BATCH, *product.places]
        results[1] = product.sum(small, kept, summed, out)
    others = [dim for dim in range(dy.rank) if dim != 1]
    results[2] = builder.reduce(dy.shape, others, widen(dy.dtype), "add", lambda a: a, dy)
    return results
