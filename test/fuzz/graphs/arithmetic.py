"""Ops that compute."""

from collections.abc import Callable

import numpy as np

from fuzz.choices import Choices
from fuzz.graphs.graph import LIMITS, Array, Graph, Tensor, dims, magnitude, require

# NumPy's function, and the ops for floats and for integers.
BINARY: dict[str, tuple[np.ufunc, str, str]] = {
    "add": (np.add, "addf", "addi"),
    "max": (np.maximum, "maximumf", "maxsi"),
    "min": (np.minimum, "minimumf", "minsi"),
    "fmax": (np.fmax, "maxnumf", "maxsi"),
    "sub": (np.subtract, "subf", "subi"),
    "mul": (np.multiply, "mulf", "muli"),
}
COMBINERS = ["add", "add", "max", "min", "fmax"]


def _greater(x: Tensor, a: str, b: str) -> str:
    return f"{x.arith('cmpf ogt', 'cmpi sgt')}, {a}, {b} : {x.element}"


def _fits(x: Tensor, bound: Array) -> None:
    """No partial sum may be rounded."""
    require(magnitude(bound) <= LIMITS[x.element])


def _sizes(data: Array) -> Array:
    return np.abs(np.nan_to_num(data, posinf=0, neginf=0))


def binary(g: Graph, node: Choices) -> list[Tensor]:
    """The second operand may be broadcast, or be the destination."""
    x = g.pick(node)
    function, *names = BINARY[node.pick("op", list(BINARY))]
    rank, how = len(x.shape), node.pick("how", ["plain", "broadcast", "in place"])
    kept = [d for d in range(rank) if how != "broadcast" or d != node.pick("axis", range(rank))]
    y = g.like(node, "other", tuple(x.shape[dim] for dim in kept), x.element)
    data = function(x.data, np.expand_dims(y.data, [d for d in range(rank) if d not in kept]))
    whole, second = dims(range(rank)), "%o0" if how == "in place" else "%x1"
    body = f"%r = {x.arith(*names)} %x0, {second} : {x.element}; linalg.yield %r : {x.element}"
    g.out.note(how)
    if how == "in place":
        return g.generic("p" * rank, [(x, whole)], [(y, whole)], body, [data])
    outs = [(g.empty(x.shape, x.element), whole)]
    return g.generic("p" * rank, [(x, whole), (y, dims(kept))], outs, body, [data])


def branch(g: Graph, node: Choices) -> list[Tensor]:
    """Two results, of a body with control flow."""
    x = g.pick(node)
    y, type_ = g.like(node, "other", x.shape, x.element), x.element
    body = f"""%c = {_greater(x, "%x0", "%x1")}; %r = scf.if %c -> {type_} {{
      %d = {x.arith("subf", "subi")} %x0, %x1 : {type_}; scf.yield %d : {type_} }}
      else {{ scf.yield %x1 : {type_} }}; linalg.yield %r, %x0 : {type_}, {type_}"""
    whole, empty = dims(range(len(x.shape))), g.empty(x.shape, type_)
    results = [np.where(x.data > y.data, x.data - y.data, y.data), x.data]
    return g.generic(
        "p" * len(x.shape), [(x, whole), (y, whole)], [(empty, whole)] * 2, body, results
    )[::-1]


def cast(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    element = node.pick("element", list(LIMITS))
    old, new = (int(name.lstrip("bfi")) for name in (x.element, element))
    if x.is_float == ("f" in element):
        require(old != new)
        op = x.arith("extf", "extsi") if new > old else x.arith("truncf", "trunci")
    else:
        require(np.isfinite(x.data).all())
        op = x.arith("fptosi", "sitofp")
    return [g.define(f"{op} {x.name} : {x.type} to {{}}", x.data, element)]


def _split(
    g: Graph, node: Choices, x: Tensor, several: bool
) -> tuple[tuple[int, ...], list[int], str]:
    """The axes to reduce, the others, and the iterators."""
    require(x.shape)
    rank = len(x.shape)
    axes = {
        node.pick(name, range(rank)[::-1])
        for name in ["axis", "second"][: 1 + (several and node.chance("two", 3))]
    }
    kept = [dim for dim in range(rank) if dim not in axes]
    return tuple(sorted(axes)), kept, "".join("p" if dim in kept else "r" for dim in range(rank))


def reduce(g: Graph, node: Choices) -> list[Tensor]:
    """One or two reductions in one op."""
    x = g.pick(node)
    axes, kept, iterators = _split(g, node, x, several=True)
    outs, lines, results = [], [], []
    for n in range(node.pick("results", [1, 1, 2])):
        function, *names = BINARY[node.pick(f"op {n}", COMBINERS)]
        init = g.like(node, f"init {n}", tuple(x.shape[dim] for dim in kept), x.element)
        if function is np.add:
            _fits(x, np.asarray(_sizes(x.data).sum(axes) + _sizes(init.data)))
        outs.append((init, dims(kept)))
        lines.append(f"%r{n} = {x.arith(*names)} %x0, %o{n} : {x.element}")
        results.append(np.asarray(function(function.reduce(x.data, axes), init.data)))
    values = ", ".join(f"%r{n}" for n in range(len(outs)))
    lines.append(f"linalg.yield {values} : {', '.join([x.element] * len(outs))}")
    return g.generic(iterators, [(x, dims(range(len(x.shape))))], outs, ";".join(lines), results)


def argmax(g: Graph, node: Choices) -> list[Tensor]:
    """As front ends write it: the value follows by a select, or by a maximum that keeps NaN."""
    x = g.pick(node)
    (axis,), kept, iterators = _split(g, node, x, several=False)
    require(x.shape[axis] <= 5000 or x.data.size <= 2 * x.shape[axis])
    shape = tuple(x.shape[dim] for dim in kept)
    best, place = g.like(node, "init", shape, x.element), g.fill(shape, "i32", 7)
    predicate = node.pick("predicate", ["gt", "gt", "lt", "ge", "le"])
    selects = node.chance("selects", 2)
    wins: Callable[[Array, Array], Array] = getattr(
        np, {"gt": "greater", "lt": "less", "ge": "greater_equal", "le": "less_equal"}[predicate]
    )
    function, *names = BINARY["max" if "g" in predicate else "min"]
    values, places = best.data, place.data
    for step, row in enumerate(np.moveaxis(x.data, axis, 0)):
        places = np.where(wins(row, values), step, places)
        values = np.where(wins(row, values), row, values) if selects else function(row, values)
    follow = "arith.select %c, %x0, %o0" if selects else f"{x.arith(*names)} %x0, %o0"
    body = f"""%k = linalg.index {axis} : index; %j = arith.index_cast %k : index to i32;
      %c = {x.arith("cmpf o", "cmpi s")}{predicate}, %x0, %o0 : {x.element};
      %r = {follow} : {x.element}; %p = arith.select %c, %j, %o1 : i32;
      linalg.yield %r, %p : {x.element}, i32"""
    outs = [(best, dims(kept)), (place, dims(kept))]
    results = [np.asarray(values), np.asarray(places)]
    return g.generic(iterators, [(x, dims(range(len(x.shape))))], outs, body, results)[
        :: node.pick("order", [1, -1])
    ]


def scan(g: Graph, node: Choices) -> list[Tensor]:
    """A reduction that also stores each partial total."""
    x = g.pick(node)
    (axis,), kept, iterators = _split(g, node, x, several=False)
    function, *names = BINARY[node.pick("op", COMBINERS)]
    init = g.like(node, "init", tuple(x.shape[dim] for dim in kept), x.element)
    if function is np.add:
        _fits(x, np.asarray(_sizes(x.data).sum(axis) + _sizes(init.data)))
    data = function(function.accumulate(x.data, axis), np.expand_dims(init.data, axis))
    whole, type_ = dims(range(len(x.shape))), x.element
    body = f"%r = {x.arith(*names)} %x0, %o0 : {type_}; linalg.yield %r, %r : {type_}, {type_}"
    outs = [(init, dims(kept)), (g.empty(x.shape, type_), whole)]
    return g.generic(iterators, [(x, whole)], outs, body, [np.asarray(data.take(-1, axis)), data])


def choose_sum(node: Choices, x: Tensor) -> str:
    """The type in which products of `x` are added up."""
    wide = {"f16": "f32", "bf16": "f32", "i8": "i32"}.get(x.element, x.element)
    return node.pick("sum", [wide, wide, wide, x.element])


def contract(
    g: Graph,
    iterators: str,
    ins: list[tuple[Tensor, str]],
    out: tuple[Tensor, str],
    product: Callable[[Array, Array], Array],
) -> list[Tensor]:
    (x, _), (y, _), init = *ins, out[0]
    _fits(init, product(_sizes(x.data), _sizes(y.data)) + _sizes(init.data))
    require(not g.allows_tf32 or max(magnitude(x.data), magnitude(y.data)) <= LIMITS["f16"])
    type_, factors, body = init.element, "%x0, %x1", ""
    if type_ != x.element:
        widen = f"{x.arith('extf', 'extsi')} %x{{0}} : {x.element} to {type_};"
        factors, body = "%w0, %w1", "".join(f"%w{n} = {widen.format(n)}" for n in (0, 1))
    body += f"""%p = {x.arith("mulf", "muli")} {factors} : {type_};
      %r = {x.arith("addf", "addi")} %o0, %p : {type_}; linalg.yield %r : {type_}"""
    return g.generic(iterators, ins, [out], body, [product(x.data, y.data) + init.data])


def matmul(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    rank, columns = len(x.shape), node.pick("columns", [1, 8, 20, 64, 130])
    require(rank and x.data.size * columns < 2_000_000)
    is_transposed = node.chance("transposed", 2)
    step = -1 if is_transposed else 1
    y = g.like(node, "other", (x.shape[-1], columns)[::step], x.element)
    init = g.like(node, "init", (*x.shape[:-1], columns), choose_sum(node, x))
    ins = [(x, dims([*range(rank - 1), rank])), (y, dims([rank, rank - 1][::step]))]
    formula = "...k,nk->...n" if is_transposed else "...k,kn->...n"
    return contract(
        g, "p" * rank + "r", ins, (init, dims(range(rank))), lambda a, b: np.einsum(formula, a, b)
    )


def distance(g: Graph, node: Choices) -> list[Tensor]:
    """A product over maxima and sums, which padding with zeros would change."""
    x = g.pick(node)
    require(len(x.shape) == 2)
    columns, type_ = node.pick("columns", [8, 20, 64]), x.element
    require(x.data.size * columns < 500_000)
    y = g.like(node, "other", (x.shape[1], columns), type_)
    init = g.like(node, "init", (x.shape[0], columns), type_)
    sums = x.data[:, :, None] + y.data
    _fits(x, sums)
    body = f"""%s = {x.arith("addf", "addi")} %x0, %x1 : {type_};
      %r = {x.arith("maximumf", "maxsi")} %o0, %s : {type_}; linalg.yield %r : {type_}"""
    ins, data = [(x, "d0, d2"), (y, "d2, d1")], np.maximum(sums.max(1), init.data)
    return g.generic("ppr", ins, [(init, "d0, d1")], body, [data])


def attend(g: Graph, node: Choices) -> list[Tensor]:
    q = g.pick(node)
    require(q.element in ("f32", "f16", "bf16") and len(q.shape) == 2 and not g.has_specials)
    require(magnitude(q.data) <= 16 and q.shape[1] <= 256)
    rows, keys = q.shape[0], node.pick("keys", [8, 17, 64, 100, 600])
    k = g.argument((keys, q.shape[1]), q.element)
    v = g.argument((keys, node.pick("columns", [8, 32, 80, 128])), q.element)
    zeros = g.fill((rows, keys), "f32", 0)
    ins = [(q, "d0, d2"), (k, "d1, d2")]
    (dots,) = contract(g, "ppr", ins, (zeros, "d0, d1"), lambda a, b: a @ b.T)

    reach, data = node.pick("reach", [None, 0, 5, 70]), dots.data / 8
    body = "%c = arith.constant 0.125 : f32; %s = arith.mulf %x0, %c : f32;"
    if reach is None:
        body += "linalg.yield %s : f32"
    else:
        data = np.where(np.arange(keys) <= np.arange(rows)[:, None] + reach, data, -np.inf)
        body += f"""%i = linalg.index 0 : index; %j = linalg.index 1 : index;
          %more = arith.constant {reach} : index; %last = arith.addi %i, %more : index;
          %hides = arith.cmpi sgt, %j, %last : index; %low = arith.constant 0xFF800000 : f32;
          %r = arith.select %hides, %low, %s : f32; linalg.yield %r : f32"""
    out = g.empty(data.shape, "f32")
    (logits,) = g.generic("pp", [(dots, "d0, d1")], [(out, "d0, d1")], body, [data])
    powers = np.exp(data - data.max(1, keepdims=True))
    op = f"linalg.softmax dimension(1) ins({logits.name} : {{0}}) outs({out.name} : {{0}}) -> {{0}}"
    weights = g.define(op, powers / powers.sum(1, keepdims=True), "f32")
    if q.element != "f32":
        op = f"arith.truncf {weights.name} : {weights.type} to {{}}"
        weights = g.define(op, weights.data, q.element)
    ins, zeros = [(weights, "d0, d2"), (v, "d2, d1")], g.fill((rows, v.shape[1]), "f32", 0)
    g.inexact.append(("rough", contract(g, "ppr", ins, (zeros, "d0, d1"), np.matmul)[0]))
    return []


def convolve(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    require(len(x.shape) == 2)
    stride, dilation = node.pick("stride", [1, 2]), node.pick("dilation", [1, 2])
    width, filters = node.pick("width", [1, 3, 4]), node.pick("filters", [1, 8, 24])
    length = (x.shape[1] - dilation * (width - 1) - 1) // stride + 1
    # The windows need not reach the end of the input.
    length = min(length, node.pick("length", [length, length, 1, 5]))
    require(length > 0 and x.data.size * filters < 500_000)
    y = g.like(node, "other", (filters, x.shape[0], width), x.element)
    init = g.like(node, "init", (filters, length), choose_sum(node, x))
    places = np.arange(length)[:, None] * stride + np.arange(width) * dilation
    ins = [(x, f"d2, d1 * {stride} + d3 * {dilation}"), (y, "d0, d2, d3")]
    return contract(
        g, "pprr", ins, (init, "d0, d1"), lambda a, b: np.einsum("clw,fcw->fl", a[:, places], b)
    )


def softmax(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    (axis,), _, _ = _split(g, node, x, several=False)
    require(x.element in ("f32", "f64"))
    powers = np.exp(x.data - x.data.max(axis, keepdims=True))
    ends = f"ins({x.name} : {x.type}) outs({g.empty(x.shape, x.element).name} : {{0}})"
    data = powers / powers.sum(axis, keepdims=True)
    weights = g.define(f"linalg.softmax dimension({axis}) {ends} -> {{0}}", data, x.element)
    g.inexact.append(("near", weights))
    return []
