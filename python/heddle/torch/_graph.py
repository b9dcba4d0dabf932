"""An FX graph of ATen ops as plain data, whose symbolic sizes can be given values."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy
import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import is_nested_int
from torch.fx.node import map_aggregate

from heddle.torch._scalars import ELEMENTS, DType
from heddle.torch._tensors import sort_dims

_SYMBOLIC = torch.SymInt, torch.SymBool, torch.SymFloat


@dataclass(frozen=True)
class Meta:
    """What eager says of a tensor. Until a graph is specialised, it may hold expressions."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: DType
    device: Any

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> list[int]:
        return sort_dims(self.strides)


@dataclass(frozen=True)
class Ref:
    """Among a node's arguments, the value of the node with that number."""

    number: int


@dataclass(frozen=True)
class Node:
    # None for an input or a constant.
    target: Any
    args: Any
    kwargs: Any
    inputs: tuple[int, ...]
    # A `Meta`, a number or a list of those; None for what cannot be compiled or is not known.
    meta: Any


def describe(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [describe(part) for part in value]
    if isinstance(value, _SYMBOLIC):
        return None if is_nested_int(value) else value.node.expr
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, int | float) else None
    is_plain = value.layout == torch.strided and not (value.is_nested or value.is_neg())
    if not is_plain or value.dtype not in ELEMENTS or value.device.type not in ("cpu", "cuda"):
        return None
    shape, strides = (tuple(describe(sizes)) for sizes in (value.shape, value.stride()))
    return Meta(shape, strides, describe(value.storage_offset()), value.dtype, value.device)


def _evaluate(meta: Any, number: Callable[[Any], Any]) -> Any:
    if isinstance(meta, list):
        return [_evaluate(part, number) for part in meta]
    if not isinstance(meta, Meta):
        return number(meta)
    shape, strides = (tuple(map(number, sizes)) for sizes in (meta.shape, meta.strides))
    offset = number(meta.offset)
    is_known = None not in (*shape, *strides, offset)
    return Meta(shape, strides, offset, meta.dtype, meta.device) if is_known else None


def resolve(structure: Any, get: Callable[[int], Any]) -> Any:
    return map_aggregate(structure, lambda one: get(one.number) if isinstance(one, Ref) else one)


class Graph:
    """The first `num_inputs` nodes are its inputs."""

    def __init__(self, module: Any) -> None:
        *nodes, output = module.graph.nodes
        nodes.sort(key=lambda node: node.op != "placeholder")
        numbers = {node: number for number, node in enumerate(nodes)}
        self.num_inputs = sum(node.op == "placeholder" for node in nodes)
        # The inputs that autograd gives a backward graph.
        self.gradients = [n for n in range(self.num_inputs) if nodes[n].name.startswith("tangents")]
        self.constants: dict[int, Any] = {}
        # The value of each constant tensor that has one element.
        self.numbers: dict[int, Any] = {}
        self.nodes: list[Node] = []

        def refer(structure: Any) -> Any:
            return torch.fx.node.map_arg(structure, lambda node: Ref(numbers[node]))

        for number, node in enumerate(nodes):
            value = node.meta.get("val")
            if getattr(node.target, "overloadpacket", None) is torch.ops.aten._assert_async:
                # It has no result, and stands for its condition.
                condition = node.args[0].meta["val"]
                value = None if condition.dim() else condition
            if node.op == "get_attr":
                value = functools.reduce(getattr, node.target.split("."), module)
                self.add_constant(number, value)
            target = node.target if node.op == "call_function" else None
            inputs = tuple(numbers[one] for one in node.all_input_nodes)
            args, kwargs = refer(node.args), refer(node.kwargs)
            self.nodes.append(Node(target, args, kwargs, inputs, describe(value)))
        self.results = list(refer(output.args[0]))
        # For each symbol: the input that gives it, and its place among that one's sizes.
        self.symbols: dict[Any, tuple[int, int]] = {}
        for number, node in enumerate(self.nodes[: self.num_inputs]):
            meta = node.meta
            sizes = [*meta.shape, *meta.strides, meta.offset] if isinstance(meta, Meta) else [meta]
            for place, size in enumerate(sizes):
                if isinstance(size, sympy.Symbol):
                    self.symbols.setdefault(size, (number, place))

    def add_constant(self, number: int, value: Any) -> None:
        self.constants[number] = value
        if isinstance(meta := describe(value), Meta) and meta.size == 1:
            with unset_fake_temporarily():
                self.numbers[number] = value.item()

    def read_symbols(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(
            (*value.shape, *value.stride(), value.storage_offset())[place]
            if isinstance(value := inputs[number], torch.Tensor)
            else value
            for number, place in self.symbols.values()
        )

    def specialize(self, values: Sequence[Any]) -> list[Node]:
        """The nodes, where the symbols have `values`. Sizes that depend on data stay unknown."""
        bindings = dict(zip(self.symbols, map(sympy.sympify, values), strict=True))

        @functools.cache
        def evaluate(expression: Any) -> Any:
            value = expression.xreplace(bindings)
            if value.free_symbols:
                return None
            return (int if value.is_integer else float if value.is_Number else bool)(value)

        def number(value: Any) -> Any:
            return evaluate(value) if isinstance(value, sympy.Basic) else value

        return [replace(node, meta=_evaluate(node.meta, number)) for node in self.nodes]
