"""The programs of test/cases/auto that have a `bench` line, and their CUDA versions."""

from collections.abc import Sequence
from pathlib import Path

from scripts.cases import Case, load_cases

CUDA_DIR = Path(__file__).with_name("cuda")
CASES = {case.path.stem: case for case in load_cases("auto") if "bench" in case.header}

# Their warps' requests share sectors, which the cache serves; so a block's sectors count once.
OVERLAPPING = {"scan", "stencil"}

# Small enough for the checker, yet large enough to be scheduled as at full size.
REDUCED_INPUTS = {
    "argmax": "8192x1024xf32 8192xi32",
    "layer_norm": "2080x4096xf32 4096xf32 4096xf32 2080x4096xf32",
    "scan": "140x8192xf32 140x8192xf32",
    "bias_relu": "160x8192xf32 8192xf32 160x8192xf32",
    "column_sum": "512x8192xf32 8192xf32",
    "dot": "1048576xf32 1048576xf32",
    "histogram": "1048576xi32 256xi32",
    "matmul": "1024x32xf32 32x1536xf32 1024x1536xf32",
    "matvec": "8192x1024xf32 1024xf32 8192xf32",
    "rms_norm": "2080x4096xf32 4096xf32 2080x4096xf32",
    "row_sum": "8192x1024xf32 8192xf32",
    "saxpy": "2.5 2097152xf32 2097152xf32",
    "softmax": "2080x4096xf32 2080x4096xf32",
    "stencil": "66x8192xf32 66x8192xf32",
    "transpose": "256x1024xf32 1024x256xf32",
}

# For a rehearsal on the CPU: about the least that gives the CUDA versions several blocks.
SMALL_INPUTS = {
    "argmax": "8x2048xf32 8xi32",
    "layer_norm": "3x4096xf32 4096xf32 4096xf32 3x4096xf32",
    "scan": "3x4096xf32 3x4096xf32",
    "bias_relu": "8x2048xf32 2048xf32 8x2048xf32",
    "column_sum": "256x256xf32 256xf32",
    "dot": "98304xf32 98304xf32",
    "histogram": "131072xi32 256xi32",
    "matmul": "256x48xf32 48x384xf32 256x384xf32",
    "matvec": "8x2048xf32 2048xf32 8xf32",
    "rms_norm": "3x4096xf32 4096xf32 3x4096xf32",
    "row_sum": "8x2048xf32 8xf32",
    "saxpy": "2.5 8192xf32 8192xf32",
    "softmax": "3x4096xf32 3x4096xf32",
    "stencil": "14x1024xf32 14x1024xf32",
    "transpose": "128x192xf32 192x128xf32",
}


def full_inputs(case: Case) -> list[str]:
    return case.header["bench"].split()


def reduced_inputs(case: Case) -> list[str]:
    return REDUCED_INPUTS[case.path.stem].split()


def small_inputs(case: Case) -> list[str]:
    return SMALL_INPUTS[case.path.stem].split()


def shape_of(value: str) -> list[int]:
    """The sizes in an input such as `4x8xf32`. A scalar has none."""
    return [int(size) for size in value.split("x")[:-1]]


def cuda_source(case: Case, inputs: Sequence[str]) -> list[str]:
    """The compiler's arguments for a case's CUDA version, specialised to the inputs."""
    sizes = [
        f"-DARG{index}_SIZE{dimension}={size}"
        for index, value in enumerate(inputs)
        for dimension, size in enumerate(shape_of(value))
    ]
    return ["-std=c++17", *sizes, str(CUDA_DIR / f"{case.path.stem}.cu")]
