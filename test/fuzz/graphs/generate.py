"""Turns a tree of choices into a graph, with its inputs and expected results."""

import copy
import io
from collections.abc import Callable

import numpy as np

from fuzz.choices import Choices
from fuzz.generate import Program
from fuzz.graphs import arithmetic, control, layouts
from fuzz.graphs.graph import LIMITS, MAX_ELEMENTS, SIZES, Graph, Tensor, UnfitError

OPS: list[Callable[[Graph, Choices], list[Tensor]]] = [
    *[arithmetic.binary, arithmetic.reduce, arithmetic.matmul] * 3,
    *[arithmetic.branch, arithmetic.cast, arithmetic.argmax, arithmetic.scan],
    *[arithmetic.convolve, arithmetic.convolve, arithmetic.softmax],
    *[arithmetic.distance, arithmetic.attend, arithmetic.attend],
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
TILE_OPS = [*OPS, *[control.accumulate, control.swap, control.choose, control.double_some] * 3]
# Several tiles of this size fit a block's shared memory.
MAX_TILE = 4500


def to_npy(tensor: Tensor) -> bytes:
    bits = 32 if tensor.element == "bf16" else tensor.element[1:]
    file = io.BytesIO()
    np.save(file, tensor.data.astype(f"{'float' if tensor.is_float else 'int'}{bits}"))
    return file.getvalue()


def add_op(graph: Graph, node: Choices, in_block: bool, is_heavy: bool) -> Graph:
    products = [*[arithmetic.matmul, arithmetic.binary] * 2, arithmetic.attend] * 12 * is_heavy
    op = node.pick("op kind", [*(TILE_OPS if in_block else OPS), *products])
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


def put_in_block_loop(graph: Graph, results: list[Tensor]) -> list[Tensor]:
    """Has each of two blocks compute all of the graph, and stacks their results."""
    body, graph.out.lines, graph.limit = graph.out.lines, [], MAX_ELEMENTS
    stacks = [graph.empty((2, *one.shape), one.element) for one in results]
    names = [graph.out.name() for _ in results]
    shared = ", ".join(f"%out{n} = {stack.name}" for n, stack in enumerate(stacks))
    types = ", ".join(stack.type for stack in stacks)
    loop = f"{', '.join(names)} = scf.forall (%block) in (2) shared_outs({shared}) -> ({types})"
    with graph.out.region(loop, "{mapping = [#gpu.block<x>]}"):
        graph.out.lines += body
        with graph.out.region("scf.forall.in_parallel"):
            for number, (one, stack) in enumerate(zip(results, stacks, strict=True)):
                rank = len(one.shape)
                place = f"[%block{', 0' * rank}] {[1, *one.shape]} {[1] * (rank + 1)}"
                graph.out.line(
                    f"tensor.parallel_insert_slice {one.name} into %out{number}{place}"
                    f" : {one.type} into {stack.type}"
                )
    return [
        Tensor(name, stack.type, one.element, np.stack([one.data] * 2))
        for name, one, stack in zip(names, results, stacks, strict=True)
    ]


def build_tiles(root: Choices) -> Program:
    return build(root, in_block=True)


def build(root: Choices, in_block: bool = False) -> Program:
    graph = Graph(root.chance("dynamic", 4) and not in_block, root.chance("specials", 4))
    graph.allows_tf32 = root.chance("tf32", 4)
    graph.limit = MAX_TILE if in_block else MAX_ELEMENTS
    shape: tuple[int, ...] = ()
    for dim in range(root.pick("rank", [1, 2, 2, 2, 3])):
        room = graph.limit // int(np.prod(shape))
        shape = (root.pick(f"size {dim}", [size for size in SIZES if size <= room]), *shape)
    element = root.pick("element", ["f32", "f32", "f16", "bf16", *LIMITS])
    # Few other graphs have a product that is large enough for a warpgroup.
    if is_heavy := root.chance("heavy", 6):
        rows = root.pick("rows", [64, 70, 128, *[136, 300] * (not in_block)])
        shape = (rows, root.pick("depth", [32, *[40, 64] * (rows < 128 or not in_block)]))
        element = root.pick("narrow element", ["f16", "bf16", "i8", "f32"])
    graph.tensors.append(graph.argument(shape, element))
    for node in root.several("ops", [1, 2, 3, 4, 5, 6, 8, 12]):
        graph = add_op(graph, node, in_block, is_heavy)
    out = graph.out
    exact = [graph.tensors[-1], *(graph.pick(node) for node in root.several("results", [0, 1, 2]))]
    kinds = ["exact"] * len(exact) + [kind for kind, _ in graph.inexact]
    results = exact + [tensor for _, tensor in graph.inexact]
    if in_block:
        results = put_in_block_loop(graph, results)
        out.note("tiles")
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
    flags += ["--allow-tf32"] * graph.allows_tf32
    targets = ["sm_90a", "sm_90a", "sm_80"] if is_heavy else ["sm_80", "sm_80", "sm_75", "sm_90a"]
    flags += [f"--target={root.pick('target', targets)}"]
    files = [
        (f"arg{number}.npy", to_npy(given))
        for number, given in enumerate(graph.inputs)
        if isinstance(given, Tensor)
    ]
    files += [
        (f"{kinds[number]}{number}.npy", to_npy(tensor)) for number, tensor in enumerate(results)
    ]
    features = out.features | {element, "dynamic" if graph.is_dynamic else "static"}
    # Instead of each kernel's first candidate, it may get another.
    candidate = root.pick("candidate", [0, 0, *range(1, 16 if is_heavy else 7)])
    return Program("\n".join(lines), tuple(flags), frozenset(features), tuple(files), candidate)
