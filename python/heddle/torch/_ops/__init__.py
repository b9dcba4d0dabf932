"""One family of ATen ops a file. Importing them fills the table."""

from heddle.torch._ops import (  # noqa: F401
    attention,
    convolutions,
    creation,
    indexing,
    pieces,
    pointwise,
    pooling,
    products,
    reductions,
    scatters,
    sorting,
    views,
)
