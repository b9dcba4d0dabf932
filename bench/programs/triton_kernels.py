"""A product and attention in Triton: `python triton_kernels.py SPEC` prints the PTX of one.

SPEC is JSON, with the kernel's name, chip, operands' types, warps, stages and constants.
Sizes are constants and pointers are aligned, as they are for Heddle.
"""

import json
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


def product(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.constexpr,
    n: tl.constexpr,
    k: tl.constexpr,
    high: tl.constexpr,
    wide: tl.constexpr,
    deep: tl.constexpr,
    a_is_deep: tl.constexpr,
    b_is_deep: tl.constexpr,
    total: tl.constexpr,
    is_bulk: tl.constexpr,
) -> None:
    row, column = tl.program_id(0) * high, tl.program_id(1) * wide
    rows, columns = row + tl.arange(0, high)[:, None], column + tl.arange(0, wide)[None, :]
    steps = tl.arange(0, deep)
    left = rows * k + steps[None, :] if a_is_deep else rows + steps[None, :] * m
    right = columns * k + steps[:, None] if b_is_deep else columns + steps[:, None] * n
    sums = tl.zeros((high, wide), tl.int32 if total == "i32" else tl.float32)
    if is_bulk:
        if a_is_deep:
            lefts = tl.make_tensor_descriptor(a, [m, k], [k, 1], [high, deep])
        else:
            lefts = tl.make_tensor_descriptor(a, [k, m], [m, 1], [deep, high])
        if b_is_deep:
            rights = tl.make_tensor_descriptor(b, [n, k], [k, 1], [wide, deep])
        else:
            rights = tl.make_tensor_descriptor(b, [k, n], [n, 1], [deep, wide])
        for step in range(0, k, deep):
            x = lefts.load([row, step]) if a_is_deep else lefts.load([step, row]).T
            y = rights.load([column, step]).T if b_is_deep else rights.load([step, column])
            sums = tl.dot(x, y, sums, out_dtype=sums.dtype)
    else:
        for _ in range(0, k, deep):
            sums = tl.dot(tl.load(a + left), tl.load(b + right), sums, out_dtype=sums.dtype)
            a += deep if a_is_deep else deep * m
            b += deep if b_is_deep else deep * n
    tl.store(c + rows * n + columns, sums)


def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.constexpr,
    head: tl.constexpr,
    high: tl.constexpr,
    wide: tl.constexpr,
    is_causal: tl.constexpr,
    is_bulk: tl.constexpr,
) -> None:
    """For causal attention, only its main loop: that over the keys that no mask touches."""
    first, depth = tl.program_id(0) * high, tl.arange(0, head)
    start = tl.program_id(1) * length * head
    rows = start + (first + tl.arange(0, high))[:, None] * head + depth[None, :]
    keys = start + tl.arange(0, wide)[:, None] * head + depth[None, :]
    queries, scale = tl.load(q + rows), 1.4426950408889634 / head**0.5
    peak, total = tl.full((high,), -float("inf"), tl.float32), tl.zeros((high,), tl.float32)
    sums = tl.zeros((high, head), tl.float32)
    if is_bulk:
        all_keys = tl.make_tensor_descriptor(k + start, [length, head], [head, 1], [wide, head])
        all_values = tl.make_tensor_descriptor(v + start, [length, head], [head, 1], [wide, head])
    for key in range(0, first if is_causal else length, wide):
        some = all_keys.load([key, 0]) if is_bulk else tl.load(k + keys + key * head)
        scores = tl.dot(queries, tl.trans(some))
        higher = tl.maximum(peak, tl.max(scores, 1) * scale)
        powers, decay = tl.exp2(scores * scale - higher[:, None]), tl.exp2(peak - higher)
        total, peak = total * decay + tl.sum(powers, 1), higher
        values = all_values.load([key, 0]) if is_bulk else tl.load(v + keys + key * head)
        sums = tl.dot(powers.to(values.dtype), values, sums * decay[:, None])
    tl.store(out + rows, sums / total[:, None])


def main(
    name: str, chip: int, types: list[str], warps: int, stages: int, **constants: object
) -> None:
    kernel = triton.jit({"product": product, "attention": attention}[name])
    signature = dict(zip(kernel.arg_names, [f"*{type}" for type in types], strict=False))
    aligned = {(number,): [["tt.divisibility", 16]] for number in range(len(types))}
    source = ASTSource(
        kernel, signature | dict.fromkeys(constants, "constexpr"), constants, aligned
    )
    # Its own ptxas may be newer than the one that assembles both.
    options = {"num_warps": warps, "num_stages": stages, "ptx_version": 88}
    print(triton.compile(source, target=GPUTarget("cuda", chip, 32), options=options).asm["ptx"])


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
