"""What a call does in turn, on a list that holds the value of each node."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._C._dynamo.guards import _empty_strided_cpu, _empty_strided_cuda, _reinterpret_tensor

from heddle import _native
from heddle._binary import build
from heddle._command import Job
from heddle._errors import RunError
from heddle._types import DLPACK_CODES, dense_strides, span
from heddle.torch._graph import Meta, Node, resolve
from heddle.torch._tensors import is_dense

_STAY = contextlib.nullcontext()


def _lay_out(tensor: Any, meta: Meta, offset: int) -> Any:
    """A copy with the strides of `meta`, which may leave gaps or repeat elements."""
    if tuple(tensor.shape) != meta.shape or tensor.dtype != meta.dtype:
        raise RunError(f"PyTorch traced {meta}, and gave {tensor.dtype} of shape {tensor.shape}")
    if not torch._C._has_storage(tensor):
        raise RunError("a kernel cannot take batched gradients; leave `vectorize` or `vmap` out")
    size = offset + span(meta.shape, meta.strides)[1]
    memory = torch.empty(size, dtype=meta.dtype, device=meta.device)
    copy = _reinterpret_tensor(memory, meta.shape, meta.strides, offset)
    distinct = tuple(slice(None if stride else 1) for stride in meta.strides)
    with torch.no_grad():
        copy[distinct].copy_(tensor[distinct])
    return copy


def _conform(value: Any, meta: Any) -> Any:
    """Views and kernels count on the traced strides, and on memory that holds the values."""
    if not isinstance(meta, Meta) or value is None or meta.size == 0:
        return value
    is_lazy = value.is_neg() or value._is_zerotensor()
    if value.stride() == meta.strides and not is_lazy:
        return value
    pairs = zip(value.shape, value.stride(), meta.strides, strict=True)
    is_moved = any(size > 1 and a != b for size, a, b in pairs)
    return _lay_out(value, meta, meta.offset) if is_lazy or is_moved else value


@dataclass(frozen=True)
class Eager:
    number: int
    node: Node

    @property
    def inputs(self) -> Sequence[int]:
        return self.node.inputs

    def run(self, values: list[Any]) -> None:
        args, kwargs = resolve((self.node.args, self.node.kwargs), values.__getitem__)
        values[self.number] = _conform(self.node.target(*args, **kwargs), self.node.meta)


@dataclass(frozen=True)
class Admit:
    """For an input that Dynamo's guards may have left unlike what was traced."""

    number: int
    meta: Meta
    # Whether an op names a place in its memory, counted from the start of that.
    is_pinned: bool
    inputs: Sequence[int] = ()

    def run(self, values: list[Any]) -> None:
        value = values[self.number] = _conform(values[self.number], self.meta)
        if self.is_pinned and value.storage_offset() != self.meta.offset:
            raise RunError(
                f"as_strided was traced on a tensor at storage offset {self.meta.offset}, and got "
                f"one at {value.storage_offset()}; leave its offset out, or pass clones"
            )


@dataclass(frozen=True)
class View:
    """Shares its base's memory and version, by which autograd sees that a saved value changed."""

    number: int
    meta: Meta
    base: int
    offset: int

    @property
    def inputs(self) -> Sequence[int]:
        return [self.base]

    def run(self, values: list[Any]) -> None:
        meta, base = self.meta, values[self.base]
        view = base.as_strided(meta.shape, meta.strides, base.storage_offset() + self.offset)
        # Autograd would forbid writes to a result that it knows for a view.
        values[self.number] = view.detach()


@dataclass(frozen=True)
class Fill:
    number: int
    meta: Meta
    value: Any
    inputs: Sequence[int] = ()

    def run(self, values: list[Any]) -> None:
        meta = self.meta
        size = meta.offset + span(meta.shape, meta.strides)[1]
        memory = torch.full([size], self.value, dtype=meta.dtype, device=meta.device)
        values[self.number] = _reinterpret_tensor(memory, meta.shape, meta.strides, meta.offset)


def _make_dense(meta: Meta) -> Meta:
    """How a program writes a result."""
    if meta.offset == 0 and is_dense(meta.shape, meta.strides, meta.order):
        return meta
    dense = dense_strides([meta.shape[dim] for dim in meta.order])
    strides = tuple(dense[meta.order.index(dim)] for dim in range(len(dense)))
    return Meta(meta.shape, strides, 0, meta.dtype, meta.device)


def _get_dlpack_dtype(dtype: Any) -> tuple[int, int]:
    special = {torch.bfloat16: "bf", torch.bool: "b", torch.uint8: "u"}
    kind = special.get(dtype, "f" if dtype.is_floating_point else "i")
    return DLPACK_CODES[kind], 8 * dtype.itemsize


@dataclass(frozen=True)
class _Loaded:
    launcher: _native.Launcher
    # The results to allocate, as the program writes them; then any workspace.
    made: list[int]
    fresh: list[Meta]
    # The place among the inputs of each result that is left there.
    in_place: dict[int, int]


@dataclass(frozen=True)
class Program:
    """Compiled ops. PyTorch's allocator provides their results and their workspace."""

    source: str
    device: Any
    inputs: Sequence[int]
    input_metas: Sequence[Meta]
    outputs: dict[int, Meta]
    # The input that each of the first outputs must end up in.
    writes: dict[int, int]

    @functools.cached_property
    def _is_on_gpu(self) -> bool:
        return bool(self.device.type == "cuda")

    @functools.cached_property
    def _loaded(self) -> _Loaded:
        is_gpu = self._is_on_gpu
        if is_gpu:
            # The runtime takes the thread's context, which PyTorch makes only on first use.
            torch.empty(1, device=self.device)
        job = Job(self.source, None, None, None, True)
        binary = build(job, _native.find_gpu() if is_gpu else None, (), "--bridge-lend-results")
        places = {number: place for place, number in enumerate(self.inputs)}
        writes = list(self.writes.items())
        in_place = {writes[at][0]: places[writes[at][1]] for at in binary.in_place}
        written = {place for place in places.values() if binary.arguments[place].is_written}
        if written - set(in_place.values()):
            raise RunError("a fault in Heddle: the compiled graph would write to an input")
        made = [number for number in self.outputs if number not in in_place]
        fresh = [_make_dense(self.outputs[number]) for number in made]
        slots = [one.slot for one in binary.arguments]
        if binary.workspace_bytes:
            fresh.append(Meta((binary.workspace_bytes,), (1,), 0, torch.uint8, self.device))
            slots.append(-1)
        forms = [
            (slot, _get_dlpack_dtype(one.dtype), one.shape, one.strides, one.device != self.device)
            for slot, one in zip(slots, [*self.input_metas, *fresh], strict=True)
        ]
        ordinal = self.device.index if is_gpu else -1
        launcher = _native.Launcher(binary.program, binary.num_slots, ordinal, forms, [*written])
        return _Loaded(launcher, made, fresh, in_place)

    def _launch(self, arrays: list[Any]) -> None:
        """Copies the inputs that do not suit, such as a slice that is not aligned."""
        copied = set()
        while unsuited := self._loaded.launcher(arrays):
            for place in unsuited:
                if place in copied or place >= len(self.inputs):
                    raise RunError(f"cannot pass a {type(arrays[place]).__name__} to a kernel")
                arrays[place] = _lay_out(arrays[place], self.input_metas[place], 0)
                copied.add(place)

    def run(self, values: list[Any]) -> None:
        index = self.device.index
        is_current = not self._is_on_gpu or index == torch.cuda.current_device()
        # These skip the dispatcher, and use the current GPU.
        allocate = _empty_strided_cuda if self._is_on_gpu else _empty_strided_cpu
        with _STAY if is_current else torch.cuda.device(index):
            loaded = self._loaded
            made = [allocate(meta.shape, meta.strides, meta.dtype) for meta in loaded.fresh]
            self._launch(arrays := [values[number] for number in self.inputs] + made)
        for number, dense, tensor in zip(loaded.made, loaded.fresh, made, strict=False):
            meta = self.outputs[number]
            is_final = dense is meta or number in self.writes
            values[number] = tensor if is_final else _lay_out(tensor, meta, meta.offset)
        for number, target in self.writes.items():
            new = arrays[loaded.in_place[number]] if number in loaded.in_place else values[number]
            values[number] = new if new is values[target] else values[target].copy_(new)
        if loaded.in_place:
            # AOTAutograd does this only for a forward graph.
            torch.autograd.graph.increment_version([values[number] for number in loaded.in_place])


Step = Admit | Eager | View | Fill | Program
