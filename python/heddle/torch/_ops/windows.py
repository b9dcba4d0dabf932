"""The windows that slide over the last dimensions of a tensor, in convolutions and pooling."""

from dataclasses import dataclass

from heddle.torch._builder import Builder
from heddle.torch._scalars import Number
from heddle.torch._tensors import Index, Shape, Tensor


@dataclass
class Windows:
    """Each size is given for all dimensions, or once."""

    kernel: Shape
    strides: Shape
    padding: Shape
    dilation: Shape = (1,)

    def __post_init__(self) -> None:
        self.rank = len(self.kernel)
        self.strides, self.padding, self.dilation = (
            list(sizes) * (self.rank // len(sizes))
            for sizes in (self.strides or self.kernel, self.padding, self.dilation)
        )

    def _slide(
        self, builder: Builder, x: Tensor, counts: Shape, filler: Number, is_back: bool
    ) -> Tensor:
        lead, ones = x.rank - self.rank, [1] * self.rank
        reaches = [(size - 1) * gap for size, gap in zip(self.kernel, self.dilation, strict=True)]
        steps, spacing = (ones, self.strides) if is_back else (self.strides, ones)
        offsets = [r - p if is_back else p for r, p in zip(reaches, self.padding, strict=True)]
        sizes = [(n - 1) * step + r + 1 for n, step, r in zip(counts, steps, reaches, strict=True)]
        base = Tensor.splat(filler, [*x.shape[:lead], *sizes], x.dtype)
        padded = builder.insert(base, x, [0] * lead + offsets, [1] * lead + list(spacing))

        def locate(at: list[Index]) -> list[Index]:
            taps = [index * gap for index, gap in zip(at[x.rank :], self.dilation, strict=True)]
            if is_back:
                taps = [tap * -1 + reach for tap, reach in zip(taps, reaches, strict=True)]
            parts = zip(at[lead : x.rank], steps, taps, strict=True)
            return at[:lead] + [index * step + tap for index, step, tap in parts]

        return padded.view([*x.shape[:lead], *counts, *self.kernel], locate)

    def gather(self, builder: Builder, x: Tensor, counts: Shape, filler: Number = 0) -> Tensor:
        """`counts` windows of `x`, each along new, last dimensions."""
        return self._slide(builder, x, counts, filler, is_back=False)

    def gather_back(self, builder: Builder, y: Tensor, sizes: Shape) -> Tensor:
        """For each of `sizes` inputs and each tap, the output in `y` that it reaches, or 0."""
        return self._slide(builder, y, sizes, 0, is_back=True)
