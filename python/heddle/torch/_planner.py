"""Cuts a graph into compiled programs, with the ops that must run in eager between them."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from heddle._errors import CompileWarning
from heddle._types import span
from heddle.torch._builder import Builder
from heddle.torch._graph import Graph, Meta, Node, Ref
from heddle.torch._lowering import Lowerer, is_number, is_view
from heddle.torch._scalars import UnsupportedError
from heddle.torch._steps import Admit, Eager, Fill, Program, Step, View
from heddle.torch._table import Settings, bind, find_overloads
from heddle.torch._tensors import Tensor, is_dense, linearize

# PyTorch's tensors must keep their values, and the launcher copies any that is not aligned.
_PROMISES = " {bufferization.writable = false, llvm.align = 16 : i64}"
_STRIDED = find_overloads("as_strided as_strided_scatter")


class FallbackWarning(CompileWarning):
    """An op runs in eager."""


@dataclass(frozen=True)
class Plan:
    # Each with the values that nothing needs after it.
    steps: list[tuple[Step, list[int]]]
    # The values that are known beforehand, by node.
    start: list[Any]
    results: Sequence[Any]
    # Why each op that runs in eager does, by name.
    fallbacks: dict[str, str]

    def run(self, inputs: list[Any]) -> list[Any]:
        values = self.start.copy()
        values[: len(inputs)] = inputs
        # AOTAutograd hands over the list, so that saved tensors can go after their last use.
        inputs.clear()
        for step, spent in self.steps:
            step.run(values)
            for number in spent:
                values[number] = None
        return [values[one.number] if isinstance(one, Ref) else one for one in self.results]


def _add_argument(builder: Builder, meta: Meta, is_by_value: bool) -> tuple[str, Tensor]:
    """The argument's name, and its value."""
    dims = [dim for dim in meta.order if meta.shape[dim] != 1 and meta.strides[dim]]
    is_whole = is_dense(meta.shape, meta.strides, dims)
    shape = [meta.shape[dim] for dim in dims] if is_whole else [span(meta.shape, meta.strides)[1]]
    # To eager, every byte but 0 is true.
    dtype = torch.uint8 if meta.dtype == torch.bool else meta.dtype
    given = (
        builder.add_number(dtype) if is_by_value else builder.add_argument(shape, dtype, _PROMISES)
    )
    name, stored = next(reversed(builder.arguments)), builder.convert(given, meta.dtype)
    if is_whole:
        return name, stored.within(meta.shape, dims)
    return name, stored.view(meta.shape, lambda at: [linearize(at, meta.strides)])


def _writes(node: Node) -> bool:
    """AOTAutograd leaves only the writes to inputs, near the end."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return False
    schema = node.target._schema
    return bool(schema.is_mutable or schema.name == "inductor::resize_storage_bytes_")


def _names_a_place(node: Node) -> bool:
    given = bind(node.target, node.args, node.kwargs) if node.target in _STRIDED else {}
    return given.get("storage_offset") is not None


class _Planner:
    def __init__(self, graph: Graph, nodes: list[Node], settings: Settings) -> None:
        self.graph, self.nodes, self.settings = graph, nodes, settings
        devices = [node.meta.device for node in nodes if isinstance(node.meta, Meta)]
        self.device = next((one for one in devices if one.type == "cuda"), torch.device("cpu"))
        self.users: list[list[int]] = [[] for _ in nodes]
        for number, node in enumerate(nodes):
            for one in node.inputs:
                self.users[one].append(number)
        self.returned = {one.number for one in graph.results if isinstance(one, Ref)}
        self.steps: list[Step] = []
        self.fallbacks: dict[str, str] = {}
        # The nodes that have been seen to, and those whose values the steps so far give.
        self.done = {n for n, node in enumerate(nodes) if node.target is None or is_number(node)}
        self.present = set(self.done)
        # The node whose memory each view shares, and the number that each splat is.
        self.bases: dict[int, int] = {}
        self.splats: dict[int, Any] = dict(graph.numbers)
        # The inputs to look at before all else, and whether each is pinned.
        self.admitted = dict.fromkeys(graph.gradients, False)
        self.begin()

    def begin(self) -> None:
        self.lowerer = Lowerer(self.nodes, self.settings, self.supply)
        # The nodes that the open program reads, by argument, and those that it computes.
        self.arguments: dict[str, int] = {}
        self.computed: set[int] = set()
        # The input that each `copy_` among those writes.
        self.writes: dict[int, int] = {}

    def supply(self, number: int) -> Any:
        meta = self.nodes[number].meta
        if number in self.bases:
            return self.lowerer.lower(number)
        if number in self.splats or meta.size == 0:
            return Tensor.splat(self.splats.get(number, 0), meta.shape, meta.dtype)
        # A copy to the GPU would wait for the stream, which eager does not.
        name, tensor = _add_argument(self.lowerer.builder, meta, self.is_for_host(meta))
        self.arguments[name] = number
        return tensor

    def is_needed_later(self, number: int) -> bool:
        return number in self.returned or any(
            user not in self.done or (user in self.bases and self.is_needed_later(user))
            for user in self.users[number]
        )

    def close(self) -> None:
        builder, values = self.lowerer.builder, self.lowerer.values
        others = filter(self.is_needed_later, sorted(self.computed - self.writes.keys()))
        outputs = {n: self.nodes[self.writes.get(n, n)].meta for n in [*self.writes, *others]}
        builder.remark = "results"
        results = [builder.compact(values[n].permute(meta.order)) for n, meta in outputs.items()]
        if results or builder.kept:
            naming = {number: name for name, number in self.arguments.items()}
            replaced = [naming[number] for number in self.writes.values()]
            source, names = builder.write(results, keeps_arguments=False, replaced=replaced)
            inputs = [self.arguments[name] for name in names]
            metas = [self.nodes[number].meta for number in inputs]
            metas = [m if self.is_for_host(m) else replace(m, device=self.device) for m in metas]
            self.steps.append(Program(source, self.device, inputs, metas, outputs, self.writes))
            self.present.update(outputs)
        self.begin()

    def fetch(self, number: int) -> None:
        """Adds the steps that give the node's value as a real tensor."""
        if number in self.present:
            return
        meta = self.nodes[number].meta
        if number in self.bases:
            base = self.bases[number]
            self.fetch(base)
            if base < self.graph.num_inputs:
                self.admitted.setdefault(base, False)
            self.steps.append(View(number, meta, base, meta.offset - self.nodes[base].meta.offset))
        elif number in self.splats:
            self.steps.append(Fill(number, meta, self.splats[number]))
        else:
            self.close()
        self.present.add(number)

    def settle(self) -> None:
        """Fetches all that has been put off, before an input changes under it."""
        for number in sorted(self.done - self.present):
            is_used = any(user not in self.done for user in self.users[number])
            if is_used or number in self.returned:
                self.fetch(number)
        self.close()

    def get_source(self, node: Node) -> int:
        """The node in whose memory the first argument lies."""
        first: int = node.args[0].number
        return self.bases.get(first, first)

    def lower(self, number: int) -> None:
        """With the nodes that pick from its results, so that no list passes between steps."""
        node, values = self.nodes[number], {number: self.lowerer.lower(number)}
        if isinstance(node.meta, list):
            for user in self.users[number]:
                if self.nodes[user].target is not operator.getitem:
                    raise UnsupportedError("its results are used as a list")
                if not is_number(self.nodes[user]):
                    values[user] = values[number][self.nodes[user].args[1]]
        tensors = {n: one for n, one in values.items() if not isinstance(one, list)}
        if None in tensors.values():
            raise UnsupportedError("one of its results that is used has no lowering")
        if is_view(self.nodes, number):
            self.bases.update(dict.fromkeys(values, self.get_source(node)))
        else:
            computed = [n for n, one in tensors.items() if not one.is_splat]
            if any(self.nodes[n].meta.device != self.device for n in computed):
                raise UnsupportedError(f"its graph is compiled for {self.device}")
            self.computed.update(computed)
            self.splats.update({n: one.source for n, one in tensors.items() if one.is_splat})
        if _names_a_place(node) and (base := self.get_source(node)) < self.graph.num_inputs:
            self.admitted[base] = True
        self.lowerer.values.update(values)
        self.done.update(values)

    def add_write(self, number: int) -> bool:
        """Leaves a `copy_` to the open program, if that computes its source."""
        node = self.nodes[number]
        if node.target is not torch.ops.aten.copy_.default or len(node.inputs) != 2:
            return False
        target, source = node.inputs
        meta = self.nodes[target].meta
        self.done.add(number)
        if not (
            target < self.graph.num_inputs
            and self.bases.get(source, source) in self.computed
            and isinstance(meta, Meta)
            and (meta.device, meta.size > 0) == (self.device, True)
            and is_dense(meta.shape, meta.strides, meta.order)
            and not self.is_needed_later(target)
            # An assertion must be able to stop the write.
            and not self.lowerer.builder.kept
        ):
            self.done.remove(number)
            return False
        # It becomes an argument, even if nothing reads it.
        self.lowerer.get(target)
        value = self.lowerer.builder.convert(self.lowerer.get(source), meta.dtype)
        self.lowerer.values[number] = value.broadcast(meta.shape)
        self.computed.add(number)
        self.writes[number] = target
        return True

    def run_in_eager(self, number: int) -> None:
        for one in self.nodes[number].inputs:
            self.fetch(one)
        self.steps.append(Eager(number, self.nodes[number]))
        self.done.add(number)
        self.present.add(number)

    def is_for_host(self, meta: Any) -> bool:
        """Dynamo makes a Python number that changes into a tensor, which stays on the CPU."""
        return isinstance(meta, Meta) and not meta.shape and meta.device != self.device

    def plan(self) -> Plan:
        for number, node in enumerate(self.nodes):
            if number in self.done or self.add_write(number):
                continue
            if _writes(node):
                self.settle()
            if _writes(node) or not isinstance(node.target, torch._ops.OperatorBase):
                self.run_in_eager(number)
                continue
            try:
                self.lower(number)
            except UnsupportedError as reason:
                if not self.is_for_host(node.meta):
                    self.fallbacks.setdefault(str(node.target), str(reason))
                self.run_in_eager(number)
        self.close()
        for number in sorted(self.returned):
            self.fetch(number)
        self.steps[:0] = [Admit(n, self.nodes[n].meta, pin) for n, pin in self.admitted.items()]
        last = {one: place for place, step in enumerate(self.steps) for one in step.inputs}
        steps: list[tuple[Step, list[int]]] = [(step, []) for step in self.steps]
        # Releasing takes time, and helps only if a later step allocates.
        final = max((n for n, one in enumerate(self.steps) if not isinstance(one, View)), default=0)
        for number, place in last.items():
            if number not in self.returned and place < final:
                steps[place][1].append(number)
        start = [
            node.meta if is_number(node) else self.graph.constants.get(number)
            for number, node in enumerate(self.nodes)
        ]
        return Plan(steps, start, self.graph.results, self.fallbacks)


def make_plan(graph: Graph, values: Sequence[Any], settings: Settings) -> Plan:
    """For those values of the graph's symbols."""
    return _Planner(graph, graph.specialize(values), settings).plan()
