"""Lowers nodes of a graph into one function."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from heddle._types import may_repeat
from heddle.torch import _ops  # noqa: F401 (fills the table)
from heddle.torch._builder import Builder
from heddle.torch._graph import Meta, Node, resolve
from heddle.torch._scalars import UnsupportedError
from heddle.torch._table import LOWERINGS, VIEWS, Op, Settings, bind
from heddle.torch._tensors import Tensor


def is_number(node: Node) -> bool:
    return isinstance(node.meta, int | float)


def is_view(nodes: Sequence[Node], number: int) -> bool:
    node = nodes[number]
    return (
        is_view(nodes, node.inputs[0]) if node.target is operator.getitem else node.target in VIEWS
    )


class Lowerer:
    """`supply` gives the value of a node that was not lowered here."""

    def __init__(
        self, nodes: Sequence[Node], settings: Settings, supply: Callable[[int], Any]
    ) -> None:
        self.nodes, self.settings, self.supply = nodes, settings, supply
        self.builder = Builder()
        self.values: dict[int, Any] = {}

    def get(self, number: int) -> Any:
        node = self.nodes[number]
        if is_number(node):
            return node.meta
        if node.meta is None:
            raise UnsupportedError("an operand's type is not supported, or its size is not known")
        if number not in self.values:
            self.values[number] = self.supply(number)
        return self.values[number]

    def lower(self, number: int) -> Any:
        """A tensor or a list of them, in which None stands for a result that cannot be had."""
        node = self.nodes[number]
        if node.target is operator.getitem:
            return self.get(node.inputs[0])[node.args[1]]
        if node.target not in LOWERINGS:
            raise UnsupportedError("Heddle has no lowering for it")
        listed = node.meta if isinstance(node.meta, list) else [node.meta]
        outs = [out if isinstance(out, Meta) else None for out in listed]
        first = next(filter(None, outs), None)
        if first is None:
            raise UnsupportedError("its result's type is not supported, or its size is not known")
        if node.target not in VIEWS and may_repeat(first.shape, first.strides):
            raise UnsupportedError("the elements of its result may share memory")
        given = list(bind(node.target, node.args, node.kwargs).values())
        arguments = resolve(given, self.get)
        metas = resolve(given, lambda one: self.nodes[one].meta)
        op = Op(self.builder, self.settings, first, outs, metas)
        self.builder.remark = str(node.target)
        if isinstance(node.meta, Meta) and first.size == 0:
            return Tensor.splat(0, first.shape, first.dtype)
        results = LOWERINGS[node.target](op, *arguments)
        if isinstance(node.meta, Meta):
            return self._finish(results, first)
        return [self._finish(*pair) for pair in zip([*results, *[None] * len(outs)], outs)]  # noqa: B905

    def _finish(self, result: Tensor | None, out: Meta | None) -> Tensor | None:
        """Gives `result` eager's type and shape, so that no lowering need round or squeeze."""
        if out is not None and out.size == 0:
            return Tensor.splat(0, out.shape, out.dtype)
        if result is None or out is None:
            return None
        assert result.size == out.size, (self.builder.remark, result.shape, out.shape)
        result = self.builder.convert(result, out.dtype)
        return result if result.shape == out.shape else self.builder.reshape(result, out.shape)
