"""The host's time for calls with PyTorch's CUDA tensors: `calls.py [MODEL]`, on an idle driver."""

import json
import sys
import timeit
from collections.abc import Callable
from statistics import median

import torch
import triton
import triton.language as tl

import heddle
from bench.kit.probe import Probe
from scripts import tools

SIZE, BLOCK = 1 << 20, 1024
ROUNDS, CALLS = 15, 1000


def saxpy(a: tl.tensor, x: tl.tensor, y: tl.tensor, block: tl.constexpr) -> None:
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + at, a * tl.load(x + at) + tl.load(y + at))


def time_calls(**calls: Callable[[], object]) -> dict[str, float]:
    """The median seconds of each. They take turns, so that drift hits all alike."""
    rounds = [[timeit.timeit(one, number=CALLS) for one in calls.values()] for _ in range(ROUNDS)]
    columns = zip(*rounds, strict=True)
    return {name: median(times) / CALLS for name, times in zip(calls, columns, strict=True)}


def time_kernel() -> dict[str, float]:
    x, y = (torch.empty(SIZE, device="cuda") for _ in range(2))
    ours, grid = heddle.compile(tools.ROOT / "examples" / "c" / "saxpy.mlir"), (SIZE // BLOCK, 1, 1)
    theirs = triton.jit(saxpy)[grid]
    # This skips Triton's look at the arguments, which ours cannot.
    chosen = theirs(2.0, x, y, BLOCK)[grid]
    return time_calls(
        heddle=lambda: ours(2.0, x, y),
        triton=lambda: theirs(2.0, x, y, BLOCK),
        chosen=lambda: chosen(2.0, x, y, BLOCK),
    )


def time_model(name: str) -> dict[str, float]:
    from bench.pytorch import pretrained

    model, arguments = pretrained.load(name)
    arguments = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.cuda, arguments)
    with torch.no_grad():
        probe = Probe("heddle", model.cuda(), arguments)
        times = time_calls(call=probe.call)
    return times | {"start": probe.start_seconds}


if __name__ == "__main__":
    print(json.dumps(time_model(sys.argv[1]) if sys.argv[1:] else time_kernel()))
