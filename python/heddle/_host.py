"""Calls with the host's arrays, which are copied to the device and back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from heddle import _native
from heddle._binary import Binary, View
from heddle._errors import ArgumentError
from heddle._types import Array, Type, check_writable, may_repeat, span


@dataclass
class Call:
    """All that a run needs, as plain data that can go to another process."""

    # The bytes of each allocation.
    blocks: list[Array]
    # A scalar, or a block's number and a view whose address counts from that block's start.
    arguments: list[Array | tuple[int, View]]
    written: set[int]


# The blocks that were written, and the results.
Outcome = tuple[dict[int, Array], list[Any]]


def _look(block: Array, view: View, dtype: np.dtype[Any]) -> Array:
    strides = [stride * dtype.itemsize for stride in view.strides]
    return np.ndarray(view.shape, dtype, block.data, view.address, strides)


def _download(device: int, type: Type, view: View, stream: int) -> Array:
    size = type.stored_dtype.itemsize
    low, end = span(view.shape, view.strides)
    block = np.empty((end - low) * size, np.uint8)
    _native.download(device, block, view.address + low * size, stream)
    stored = _look(block, replace(view, address=-low * size), type.stored_dtype)
    return type.decode(np.asarray(stored, order="C"))


def execute(binary: Binary, call: Call, stream: int = 0) -> Outcome:
    device = binary.device
    memory = [_native.allocate(device, block.size) for block in call.blocks]
    for allocation, block in zip(memory, call.blocks, strict=True):
        _native.upload(device, allocation.address, block, stream)
    values = [
        replace(value[1], address=memory[value[0]].address + value[1].address)
        if isinstance(value, tuple)
        else value
        for value in call.arguments
    ]
    results = binary.invoke(values, stream)
    memory += [_native.Memory(device, result[1]) for result in results if isinstance(result, tuple)]
    _native.synchronize(device, stream)
    for number in call.written:
        _native.download(device, call.blocks[number], memory[number].address, stream)
    return {number: call.blocks[number] for number in call.written}, [
        _download(device, parameter.type, result[0], stream)
        if isinstance(result, tuple)
        else result
        for parameter, result in zip(binary.results, results, strict=True)
    ]


def _may_overlap(a: Array, b: Array) -> bool:
    try:
        # NumPy's stubs list only the two special values.
        return np.shares_memory(a, b, max_work=100_000)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def find_overlaps(
    types: Sequence[Type], arrays: Sequence[Array], written: Sequence[bool]
) -> list[list[int]]:
    """The pairs of buffers that overlap, and of which one is written."""
    extents = [
        (index, *np.lib.array_utils.byte_bounds(arrays[index]), written[index])
        for index, type in enumerate(types)
        if type.shape is not None and not type.is_tensor
    ]
    near = _native.find_overlaps(extents)
    return [[a, b] for a, b in near if _may_overlap(arrays[a], arrays[b])]


def group_overlaps(pairs: Sequence[Sequence[int]]) -> list[list[int]]:
    """The sets of buffers that must share memory on the device, as they do on the host."""
    groups: dict[int, set[int]] = {}
    for a, b in pairs:
        merged = groups.get(a, {a}) | groups.get(b, {b})
        groups.update(dict.fromkeys(merged, merged))
    return [sorted(group) for index, group in groups.items() if index == min(group)]


def _place_together(
    group: Sequence[int], types: Sequence[Type], arrays: Sequence[Array]
) -> tuple[int, dict[int, View]]:
    """The size of a block that keeps the arrays' distances, and their places in it."""
    views = {}
    for index in group:
        array, type = arrays[index], types[index]
        is_plain = array.flags.aligned and array.dtype.isnative and type.element != "bf16"
        steps = [stride // array.itemsize for stride in array.strides]
        strides = type.fit_strides(array.shape, steps) if is_plain else None
        if strides is None:
            other = next(other for other in group if other != index)
            raise ArgumentError(
                f"argument {index} overlaps argument {other}, and does not lie in memory as "
                f"{type.name} does; pass a copy of one of them"
            )
        views[index] = View(array.ctypes.data, array.shape, strides)
    start = min(view.address for view in views.values()) // 8 * 8
    end = max(np.lib.array_utils.byte_bounds(arrays[index])[1] for index in group)
    return end - start, {i: replace(v, address=v.address - start) for i, v in views.items()}


def call(
    types: Sequence[Type],
    arrays: Sequence[Array],
    written: Sequence[bool],
    groups: Sequence[Sequence[int]],
    run: Callable[[Call], Outcome],
) -> list[Any]:
    """Runs on copies of `arrays`, and only then updates those that are `written`."""
    for index, array in enumerate(arrays):
        if written[index]:
            check_writable(index, not array.flags.writeable, array.shape, array.strides)
    layouts = [_place_together(group, types, arrays) for group in groups]
    grouped = {index for group in groups for index in group}
    for index, (type, array) in enumerate(zip(types, arrays, strict=True)):
        if type.shape is not None and index not in grouped:
            view = View(0, array.shape, type.choose_strides(array.shape))
            low, end = span(view.shape, view.strides)
            if low < 0 or may_repeat(view.shape, view.strides):
                raise type.refuse(index, f"shape {array.shape}, which its strides cannot hold")
            layouts.append((end * type.stored_dtype.itemsize, {index: view}))

    request = Call([np.empty(size, np.uint8) for size, _ in layouts], list(arrays), set())
    places = [(n, i, view) for n, (_, views) in enumerate(layouts) for i, view in views.items()]
    for number, index, view in places:
        type = types[index]
        stored = _look(request.blocks[number], view, type.stored_dtype)
        np.copyto(stored, type.encode(arrays[index]), casting="unsafe")
        request.arguments[index] = number, view
        if written[index]:
            request.written.add(number)
    blocks, results = run(request)
    for number, index, view in places:
        if written[index]:
            stored = _look(blocks[number], view, types[index].stored_dtype)
            is_stored = arrays[index].dtype == stored.dtype
            values = stored if is_stored else types[index].decode(stored)
            np.copyto(arrays[index], values, casting="unsafe")
    return results
