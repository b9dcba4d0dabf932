"""Writes at indices that are data, as loops on a buffer."""

import functools
from collections.abc import Sequence

import torch

from heddle.torch._builder import Input, combine, evaluate, get_neutral, subscript
from heddle.torch._function import SELF, join
from heddle.torch._ops.indexing import Indices, check, locate
from heddle.torch._ops.views import flatten
from heddle.torch._scalars import ELEMENTS, Body, Number, Scalar, UnsupportedError, widen
from heddle.torch._table import Op, lowers
from heddle.torch._tensors import Index, Shape, Tensor, format_type, list_dims

_KINDS = {
    "sum": "add",
    "add": "add",
    "prod": "mul",
    "multiply": "mul",
    "amax": "max",
    "amin": "min",
}
# For floats, and for integers.
_ATOMICS = {
    "add": ("addf", "addi"),
    "mul": ("mulf", "muli"),
    "max": ("maximumf", "maxs"),
    "min": ("minimumf", "mins"),
}


def scatter(
    op: Op, x: Tensor, shape: Shape, places: Sequence[Input], values: Tensor, kind: str
) -> Tensor:
    """`x`, with `values` put at `places` or, given a `kind`, combined with what is there."""
    if 0 in shape:
        return x
    builder = op.builder
    values = builder.convert(values, x.dtype).broadcast(shape)
    # Atomics need 32 bits.
    narrow = not x.dtype.is_floating_point and x.dtype.itemsize < 4
    dtype = (torch.int32 if narrow else widen(x.dtype)) if kind else x.dtype
    outer, body, element = Body(f"{SELF}_"), Body(), ELEMENTS[dtype]
    type = format_type(x.shape, dtype, "memref")

    def to_buffer(tensor: Tensor) -> tuple[str, str]:
        own = format_type(tensor.stored, tensor.dtype, "memref")
        text = f"bufferization.to_buffer {tensor.source} read_only : {tensor.type} to {own}"
        return outer.define(text), own

    buffer = outer.define(f"memref.alloc() : {type}")
    if isinstance(x.source, str):
        start = (
            f"linalg.copy ins({' : '.join(to_buffer(builder.store(builder.convert(x, dtype))))})"
        )
    else:
        start = f"linalg.fill ins({outer.convert(x.source, x.dtype).to(dtype).name} : {element})"
    outer.lines.append(f"{start} outs({buffer} : {type})")

    variables = [f"%i{dim}" for dim in range(len(shape))]
    at = [body.emit(f"arith.index_cast {name} : index to i64", torch.int64) for name in variables]

    def read(value: Input) -> Scalar:
        if isinstance(value, Index):
            return evaluate(body, value, at.__getitem__)
        if not isinstance(value.source, str):
            return body.convert(value.source, value.dtype)
        name, own = to_buffer(value)
        return body.emit(
            f"memref.load {name}[{subscript(body, value.at, at)}] : {own}", value.dtype
        )

    place = f"{buffer}[{subscript(body, list_dims(x.shape), [read(one) for one in places])}]"
    value, is_ordered = read(values).to(dtype), op.settings.is_deterministic
    if kind and not is_ordered:
        atomic = f"{_ATOMICS[kind][not value.is_float]} {value.name}, {place}"
        body.define(f"memref.atomic_rmw {atomic} : ({element}, {type}) -> {element}")
    else:
        if kind:
            value = combine(kind, body.emit(f"memref.load {place} : {type}", dtype), value)
        body.lines.append(f"memref.store {value.name}, {place} : {type}")

    zero, one, *ends = (outer.define(f"arith.constant {size} : index") for size in (0, 1, *shape))
    lows, steps = join([zero] * len(ends)), join([one] * len(ends))
    heads = [f"scf.parallel ({join(variables)}) = ({lows}) to ({join(ends)}) step ({steps}) {{"]
    if is_ordered:
        bounds = zip(variables, ends, strict=True)
        heads = [f"scf.for {name} = {zero} to {end} step {one} {{" for name, end in bounds]
    lines = [*outer.lines, *heads, *(f"  {line}" for line in body.lines), "}" * len(heads)]
    text = f"bufferization.to_tensor {buffer} restrict : {type} to {format_type(x.shape, dtype)}"
    return Tensor.whole(builder.define(text, lines), x.shape, dtype)


def scatter_along(
    op: Op, x: Tensor, dim: int, index: Tensor, values: Tensor | Number, kind: str = ""
) -> Tensor:
    if index.size == 0:
        return x
    x, index = (one.split(one.shape or [1]) for one in (x, index))
    if isinstance(values, Tensor):
        values = values.split(values.shape or [1]).view(index.shape, lambda at: at)
    else:
        values = Tensor.splat(values, (), x.dtype)
    places: list[Input] = [*list_dims(index.shape)]
    places[dim] = check(op.builder, index, x.shape[dim])
    return scatter(op, x, index.shape, places, values, kind)


lowers("scatter.src scatter.value")(scatter_along)
lowers("scatter_add")(functools.partial(scatter_along, kind="add"))
lowers("scatter.reduce scatter.value_reduce")(
    lambda op, x, dim, index, values, name: scatter_along(op, x, dim, index, values, _KINDS[name])
)


@lowers("scatter_reduce.two")
def _scatter_reduce(
    op: Op, x: Tensor, dim: int, index: Tensor, values: Tensor, name: str, includes_self: bool
) -> Tensor:
    kind = _KINDS.get(name, "add")
    if name == "mean" and not x.dtype.is_floating_point:
        raise UnsupportedError("it takes a mean of integers")
    if not includes_self:
        x = scatter_along(op, x, dim, index, get_neutral(kind, x.dtype))
    totals = scatter_along(op, x, dim, index, values, kind)
    if name != "mean":
        return totals
    counts = Tensor.splat(includes_self, x.shape, torch.int32)
    counts = scatter_along(op, counts, dim, index, 1, "add")
    return op.builder.map(
        totals.shape, x.dtype, lambda a, n: a.wide() / n.maximum(1), totals, counts
    )


@lowers("as_strided_scatter")
def _put_strided(
    op: Op, x: Tensor, part: Tensor, shape: Shape, strides: Shape, offset: int | None
) -> Tensor:
    given = op.metas[0]
    flat, place = flatten(op, x, shape, strides, given.offset if offset is None else offset)
    flat = scatter(op, flat, shape or [1], [place], part, "")
    return flat.split([x.shape[dim] for dim in given.order]).unpermute(given.order)


@lowers("index_put _unsafe_index_put")
def _index_put(op: Op, x: Tensor, indices: Indices, values: Tensor, adds: bool) -> Tensor:
    mask = indices[0]
    if len(indices) == 1 and mask and mask.dtype == torch.bool and values.size == 1:

        def formula(old: Scalar, new: Scalar, test: Scalar) -> Scalar:
            return test.select(old.like(old.wide() + new if adds else new), old)

        mask = mask.within(x.shape, range(mask.rank))
        return op.builder.map(x.shape, x.dtype, formula, x, values.split(()), mask)
    shape, places = locate(op.builder, x, indices)
    values = values.split(values.shape[max(0, values.rank - len(shape)) :])
    if not shape:
        shape, places = [1], [p.split([1]) if isinstance(p, Tensor) else p for p in places]
    return scatter(op, x, shape, places, values, "add" if adds else "")
