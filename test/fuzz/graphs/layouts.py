"""Ops that move elements and compute nothing."""

import numpy as np

from fuzz.choices import Choices
from fuzz.graphs.graph import Graph, Tensor, dims, require


def _axis(node: Choices, x: Tensor) -> int:
    require(x.shape)
    return node.pick("axis", range(len(x.shape)))


def transpose(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    order = list(range(len(x.shape)))
    order.append(order.pop(_axis(node, x)))
    data = x.data.transpose(order)
    ends = f"ins({x.name} : {x.type}) outs({g.empty(data.shape, x.element).name} : {{}})"
    return [g.define(f"linalg.transpose {ends} permutation = {order}", data, x.element)]


def broadcast(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    require(len(x.shape) < 4)
    axis = node.pick("axis", range(len(x.shape) + 1))
    data = np.expand_dims(x.data, axis).repeat(node.pick("size", [2, 3, 8, 33]), axis)
    ends = f"ins({x.name} : {x.type}) outs({g.empty(data.shape, x.element).name} : {{}})"
    return [g.define(f"linalg.broadcast {ends} dimensions = [{axis}]", data, x.element)]


def _groups(rank: int, axis: int) -> list[list[int]]:
    return [[dim, dim + 1] if dim == axis else [dim + (dim > axis)] for dim in range(rank)]


def collapse(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    axis = _axis(node, x)
    require(axis + 1 < len(x.shape))
    data = x.data.reshape(*x.shape[:axis], -1, *x.shape[axis + 2 :])
    op = f"tensor.collapse_shape {x.name} {_groups(data.ndim, axis)} : {x.type} into {{}}"
    return [g.define(op, data, x.element)]


def expand(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    axis = _axis(node, x)
    require(len(x.shape) < 4)
    inner = node.pick("inner", [n for n in (1, 2, 4, 5, 8, 11) if x.shape[axis] % n == 0])
    data = x.data.reshape(*x.shape[:axis], -1, inner, *x.shape[axis + 1 :])
    groups = f"{_groups(len(x.shape), axis)} output_shape [{g.join(data.shape)}]"
    return [
        g.define(f"tensor.expand_shape {x.name} {groups} : {x.type} into {{}}", data, x.element)
    ]


def _window(g: Graph, node: Choices, x: Tensor) -> tuple[tuple[slice, ...], str]:
    axis = _axis(node, x)
    window = [slice(0, None, 1)] * len(x.shape)
    start, step = node.pick("start", [0, 1, 4]), node.pick("step", [1, 1, 2, 3])
    window[axis] = slice(start, node.pick("end", [None, -1, x.shape[axis] // 2]), step)
    sizes = x.data[tuple(window)].shape
    require(all(sizes))
    return tuple(
        window
    ), f"{[w.start for w in window]} [{g.join(sizes)}] {[w.step for w in window]}"


def extract(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    window, text = _window(g, node, x)
    op = f"tensor.extract_slice {x.name}{text} : {x.type} to {{}}"
    return [g.define(op, x.data[window], x.element)]


def insert(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    window, text = _window(g, node, x)
    data = x.data.copy()
    part = g.like(node, "part", data[window].shape, x.element)
    data[window] = part.data
    op = f"tensor.insert_slice {part.name} into {x.name}{text} : {part.type} into {{}}"
    return [g.define(op, data, x.element)]


def pad(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    # A size of 1 that grew would be static.
    require(x.shape and (not g.is_dynamic or min(x.shape) > 1))
    low, high = ([node.pick(f"{end} {d}", [0, 1, 2]) for d in range(len(x.shape))] for end in "lh")
    value = node.pick("value", [0, -1])
    data = np.pad(x.data, list(zip(low, high, strict=True)), constant_values=value)
    indices = ", ".join(f"%i{dim}: index" for dim in range(len(low)))
    body = f"{{ ^bb0({indices}): tensor.yield {g.scalar(value, x.element)} : {x.element} }}"
    op = f"tensor.pad {x.name} low{low} high{high} {body} : {x.type} to {{}}"
    return [g.define(op, data, x.element)]


def concat(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    axis = _axis(node, x)
    require(not g.is_dynamic or x.shape[axis] > 1)
    y = g.like(node, "other", x.shape, x.element)
    op = f"tensor.concat dim({axis}) {x.name}, {y.name} : ({x.type}, {y.type}) -> {{}}"
    return [g.define(op, np.concatenate([x.data, y.data], axis), x.element)]


def partial(g: Graph, node: Choices) -> list[Tensor]:
    """Writes every other element or the diagonal; the rest keeps its value."""
    x = g.pick(node)
    require(x.shape)
    *outer, size = x.shape
    last, is_diagonal = len(outer), node.chance("diagonal", 2)
    shape = (*x.shape, size) if is_diagonal else (*outer, 2 * size)
    init = g.like(node, "init", shape, x.element)
    data, steps = init.data.copy(), np.arange(size)
    data[(..., steps, steps) if is_diagonal else (..., 2 * steps + 1)] = x.data
    whole = dims(range(last + 1))
    map = f"{whole}, d{last}" if is_diagonal else f"{whole} * 2 + 1"
    body = f"linalg.yield %x0 : {x.element}"
    return g.generic("p" * len(x.shape), [(x, whole)], [(init, map)], body, [data])


def gather(g: Graph, node: Choices) -> list[Tensor]:
    x = g.pick(node)
    axis, count = _axis(node, x), node.pick("count", [1, 5, 40])
    places = np.random.default_rng(count).integers(0, x.shape[axis], count)
    data, rank = x.data.take(places, axis), len(x.shape)
    lines = [
        f"%i{dim} = "
        + ("arith.index_cast %x0 : i32 to index" if dim == axis else f"linalg.index {dim} : index")
        for dim in range(rank)
    ]
    element = f"{x.name}[{', '.join(f'%i{dim}' for dim in range(rank))}] : {x.type}"
    body = ";".join([*lines, f"%r = tensor.extract {element}", f"linalg.yield %r : {x.element}"])
    ins = [(g.given(places.astype(np.float64), "i32"), f"d{axis}")]
    return g.generic(
        "p" * rank, ins, [(g.empty(data.shape, x.element), dims(range(rank)))], body, [data]
    )
