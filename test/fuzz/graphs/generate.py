"""Turns a tree of choices into a graph, with its inputs and expected results."""

import copy
import io
from collections.abc import Callable

import numpy as np

from fuzz.choices import Choices
from fuzz.generate import Program
from fuzz.graphs import arithmetic, layouts
from fuzz.graphs.graph import LIMITS, MAX_ELEMENTS, SIZES, Graph, Tensor, UnfitError

OPS: list[Callable[[Graph, Choices], list[Tensor]]] = [
    *[arithmetic.binary, arithmetic.reduce, arithmetic.matmul] * 3,
    *[arithmetic.branch, arithmetic.cast, arithmetic.argmax, arithmetic.scan],
    *[arithmetic.convolve, arithmetic.convolve, arithmetic.softmax],
    *[layouts.transpose, layouts.transpose, layouts.broadcast, layouts.collapse, layouts.expand],
    *[
        layouts.extract,
        layouts.insert,
        layouts.pad,
        layouts.concat,
        layouts.partial,
        layouts.gather,
    ],
]


def to_npy(tensor: Tensor) -> bytes:
    bits = 32 if tensor.element == "bf16" else tensor.element[1:]
    file = io.BytesIO()
    np.save(file, tensor.data.astype(f"{'float' if tensor.is_float else 'int'}{bits}"))
    return file.getvalue()


def add_op(graph: Graph, node: Choices) -> Graph:
    op = node.pick("op kind", OPS)
    trial = copy.copy(graph)
    trial.out = copy.deepcopy(graph.out)
    trial.inputs, trial.sizes = list(graph.inputs), dict(graph.sizes)
    try:
        with np.errstate(all="ignore"):
            trial.tensors = graph.tensors + op(trial, node)
    except UnfitError:
        return graph
    trial.out.note(op.__name__)
    return trial


def build(root: Choices) -> Program:
    graph = Graph(root.chance("dynamic", 4), root.chance("specials", 4))
    shape: tuple[int, ...] = ()
    for dim in range(root.pick("rank", [1, 2, 2, 2, 3])):
        room = MAX_ELEMENTS // int(np.prod(shape))
        shape = (root.pick(f"size {dim}", [size for size in SIZES if size <= room]), *shape)
    element = root.pick("element", ["f32", "f32", "f32", *LIMITS])
    graph.tensors.append(graph.argument(shape, element))
    for node in root.several("ops", [1, 2, 3, 4, 5, 6, 8, 12]):
        graph = add_op(graph, node)
    out = graph.out
    exact = [graph.tensors[-1], *(graph.pick(node) for node in root.several("results", [0, 1, 2]))]
    results = exact + graph.inexact
    types = ", ".join(tensor.type for tensor in results)
    lines = [
        f"func.func @main({', '.join(out.arguments)}) -> ({types}) {{",
        *out.lines,
        f"  return {', '.join(tensor.name for tensor in results)} : {types}\n}}\n",
    ]
    flags = [
        f"--input={given}" if isinstance(given, int) else f"--input=arg{number}.npy"
        for number, given in enumerate(graph.inputs)
    ]
    flags += ["--no-specialize"] * root.chance("general", 4)
    flags += [f"--target={root.pick('target', ['sm_80', 'sm_80', 'sm_75'])}"]
    files = [
        (f"arg{number}.npy", to_npy(given))
        for number, given in enumerate(graph.inputs)
        if isinstance(given, Tensor)
    ]
    files += [
        (f"{'exact' if number < len(exact) else 'near'}{number}.npy", to_npy(tensor))
        for number, tensor in enumerate(results)
    ]
    features = out.features | {element, "dynamic" if graph.is_dynamic else "static"}
    # Instead of each kernel's first candidate, it may get another.
    candidate = root.pick("candidate", [0, 0, *range(1, 7)])
    return Program("\n".join(lines), tuple(flags), frozenset(features), tuple(files), candidate)
