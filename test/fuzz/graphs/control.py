"""Loops and branches around the ops of a tile program, and slices of run-time size."""

from dataclasses import replace

import numpy as np

from fuzz.choices import Choices
from fuzz.graphs import arithmetic
from fuzz.graphs.graph import Graph, Tensor, dims, require


def _index(g: Graph, value: int, is_hidden: bool = False) -> str:
    if not is_hidden:
        return g.out.value(f"arith.constant {value} : index")
    g.inputs.append(value)
    return g.out.argument("index", value)


def _slice(g: Graph, x: Tensor, axis: int, offset: str, size: str) -> tuple[Tensor, str]:
    """Part of `x`, which keeps all the data, and its offsets, sizes and strides."""
    offsets = [offset if dim == axis else "0" for dim in range(len(x.shape))]
    sizes = [size if dim == axis else str(whole) for dim, whole in enumerate(x.shape)]
    place = "".join(f"[{', '.join(part)}]" for part in (offsets, sizes, ["1"] * len(sizes)))
    shape = ["?" if one.startswith("%") else one for one in sizes]
    type_ = f"tensor<{'x'.join([*shape, x.element])}>"
    name = g.out.value(f"tensor.extract_slice {x.name}{place} : {x.type} to {type_}")
    return replace(x, name=name, type=type_), place


def _add(g: Graph, x: Tensor, y: Tensor, out: Tensor) -> Tensor:
    whole, type_ = dims(range(len(x.shape))), x.element
    body = f"%r = {x.arith('addf', 'addi')} %x0, %x1 : {type_}; linalg.yield %r : {type_}"
    ins = [(x, whole), (y, whole)]
    return g.generic("p" * len(x.shape), ins, [(out, whole)], body, [x.data + y.data])[0]


def accumulate(g: Graph, node: Choices) -> list[Tensor]:
    """A product in steps, of which the last may be short."""
    rows, columns = (node.pick(name, [8, 16, 20, 32, 64]) for name in ("rows", "columns"))
    depth, step = node.pick("depth", [16, 40, 64, 67]), node.pick("step", [8, 16, 32])
    element = node.pick("element", ["f16", "bf16", "i8", "f32"])
    flips = [node.chance(f"transposed {which}", 2) for which in "ab"]
    a = g.like(node, "a", (depth, rows) if flips[0] else (rows, depth), element)
    b = g.like(node, "b", (columns, depth) if flips[1] else (depth, columns), element)
    init = g.like(node, "init", (rows, columns), arithmetic.choose_sum(node, a))
    end = _index(g, depth, node.chance("hidden", 2))
    bounds = f"{_index(g, 0)} to {end} step {_index(g, step)}"
    name, k, sums = g.out.name(), g.out.name(), replace(init, name=g.out.name())
    loop = f"{name} = scf.for {k} = {bounds} iter_args({sums.name} = {init.name}) -> {init.type}"
    with g.out.region(loop):
        size = str(step)
        if depth % step:
            size = g.out.value(f"affine.min affine_map<(k, n) -> (n - k, {step})>({k}, {end})")
        left, right = _slice(g, a, 1 - flips[0], k, size)[0], _slice(g, b, flips[1], k, size)[0]
        ins = [(left, "d2, d0" if flips[0] else "d0, d2")]
        ins += [(right, "d1, d2" if flips[1] else "d2, d1")]
        formula = f"{'km' if flips[0] else 'mk'},{'nk' if flips[1] else 'kn'}->mn"
        (result,) = arithmetic.contract(
            g, "ppr", ins, (sums, "d0, d1"), lambda x, y: np.einsum(formula, x, y)
        )
        g.out.line(f"scf.yield {result.name} : {result.type}")
    return [replace(result, name=name)]


def swap(g: Graph, node: Choices) -> list[Tensor]:
    """Takes (x, y) to (transpose(y), x + y) a few times."""
    x, trips = g.pick(node), node.pick("trips", [0, 1, 2, 3])
    y = g.like(node, "other", x.shape, x.element)
    is_square = len(x.shape) == 2 and x.shape[0] == x.shape[1]
    first, second = x.data, y.data
    for _ in range(trips):
        first, second = second.T if is_square else second, first + second
        require(np.abs(np.nan_to_num(second, posinf=0, neginf=0)).max() <= 100)
    bounds = f"{_index(g, 0)} to {_index(g, trips, True)} step {_index(g, 1)}"
    names, types = [g.out.name(), g.out.name()], f"{x.type}, {x.type}"
    old, new = replace(x, name=g.out.name()), replace(y, name=g.out.name())
    carried = f"iter_args({old.name} = {x.name}, {new.name} = {y.name}) -> ({types})"
    with g.out.region(f"{', '.join(names)} = scf.for {g.out.name()} = {bounds} {carried}"):
        total = _add(
            g, old, new, old if node.chance("in place", 2) else g.empty(x.shape, x.element)
        )
        if is_square:
            out, body = g.empty(x.shape, x.element), f"linalg.yield %x0 : {x.element}"
            (new,) = g.generic("pp", [(new, "d1, d0")], [(out, "d0, d1")], body, [new.data.T])
        g.out.line(f"scf.yield {new.name}, {total.name} : {types}")
    return [replace(x, name=names[0], data=first), replace(x, name=names[1], data=second)]


def choose(g: Graph, node: Choices) -> list[Tensor]:
    x, is_taken = g.pick(node), node.chance("taken", 2)
    y = g.like(node, "other", x.shape, x.element)
    test = g.out.value(f"arith.cmpi ne, {_index(g, int(is_taken), True)}, {_index(g, 0)} : index")
    name = g.out.name()
    with g.out.region(f"{name} = scf.if {test} -> {x.type}"):
        total = _add(g, x, y, x)
        g.out.line(f"scf.yield {total.name} : {x.type}")
    with g.out.region("else"):
        g.out.line(f"scf.yield {x.name} : {x.type}")
    return [replace(total if is_taken else x, name=name)]


def double_some(g: Graph, node: Choices) -> list[Tensor]:
    """Doubles the start of a tensor, up to a size that only the run shows."""
    x = g.pick(node)
    require(x.shape)
    axis = node.pick("axis", range(len(x.shape)))
    count = node.pick("count", [0, 1, 3, 8, 100])
    size = g.out.value(f"arith.minsi {_index(g, count, True)}, {_index(g, x.shape[axis])} : index")
    part, place = _slice(g, x, axis, "0", size)
    out = replace(part, name=g.out.value(f"tensor.empty({size}) : {part.type}"))
    twice = _add(g, part, part, out)
    data = np.where(np.indices(x.shape)[axis] < count, twice.data, x.data)
    op = f"tensor.insert_slice {twice.name} into {x.name}{place} : {part.type} into {{}}"
    return [g.define(op, data, x.element)]
