"""Tensor-core programs beside PyTorch, and so beside cuBLAS, cuDNN and FlashAttention-2.

Each is compiled for two chips. Code for sm_90a meets the stronger peers: attention from cuDNN, and
the linear layer from `torch.compile` with `max-autotune`.

`python -m bench.kit.tensor NAME` is the worker for one: for each chip that the card runs, it holds
Heddle's result to PyTorch's, and only then times both.
"""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import json
import math
import sys
from ctypes import byref, c_void_p
from typing import Any, Callable, Dict, Union

from bench.kit.clocks import CLOCKS
from bench.kit.device import KIT, MANIFEST, SYMBOL, Device, new_result
from bench.kit.workers import WRONG, fail, start_worker

FOLDER = "tensor"
# The seconds of Heddle and of PyTorch, or a verdict.
Outcome = Union[Dict[str, float], str]
# The share of PyTorch's speed that each kind of program should reach on an H100, for each chip.
TARGETS = {
    "sm_80": {"attention": 1, "convolution": 0.6, "linear": 0.6, "matmul": 0.6},
    "sm_90a": {"attention": 0.9, "linear": 1, "matmul": 0.95},
}
CHIPS = list(TARGETS)


def _formula(torch: Any, name: str, is_strongest: bool) -> Callable[..., Any]:
    """What the program adds to a result that starts as zeros."""
    functional = torch.nn.functional

    def attention(q: Any, k: Any, v: Any, *_out: Any) -> Any:
        backends = importlib.import_module("torch.nn.attention")
        backend = "CUDNN_ATTENTION" if is_strongest else "FLASH_ATTENTION"
        with backends.sdpa_kernel(getattr(backends.SDPBackend, backend)):
            return functional.scaled_dot_product_attention(
                q[None], k[None], v[None], is_causal="causal" in name, scale=1 if _out else None
            )[0]

    def convolution(x: Any, filters: Any) -> Any:
        sums = functional.conv2d(x.permute(0, 3, 1, 2), filters.permute(0, 3, 1, 2), padding=1)
        return sums.relu_().permute(0, 2, 3, 1)

    formulas: dict[str, Callable[..., Any]] = {
        "batch_matmul": lambda a, b, _c: a.mT @ b,
        "centred_rows": lambda x, _y: (x - x.sum(1, keepdim=True)).T.contiguous(),
        "convolution": convolution,
        "linear_gelu": lambda x, w, bias: functional.gelu(functional.linear(x, w, bias)),
        "matmul_i8": lambda x, w, _y: torch._int_mm(x, w.T),
        "skinny_matmul": lambda x, w, _y: x @ w.T,
    }
    if is_strongest and "linear" in name:
        mode = "max-autotune-no-cudagraphs"
        formulas["linear_gelu"] = torch.compile(formulas["linear_gelu"], mode=mode)
    stem = name.partition("-")[2]
    return attention if "attention" in name else formulas.get(stem, lambda a, b, *_c: a @ b)


def work(name: str, chip: str) -> dict[str, float]:
    manifest, torch = json.loads((KIT / MANIFEST).read_text()), importlib.import_module("torch")
    record, kind = manifest["tensor"][name], manifest["device"]
    device, clock = Device(kind), CLOCKS[kind]()
    types = {"f16": torch.half, "bf16": torch.bfloat16, "f32": torch.float}
    types.update(i8=torch.int8, i32=torch.int32)
    torch.manual_seed(0)
    inputs = []
    for *sizes, element in (value.split("x") for value in record["inputs"]):
        data = torch.rand([int(size) for size in sizes]) * 2 - 1
        inputs.append((data * (100 if "i" in element else 0.5)).to(types[element]))
    if not record["has_result"]:
        inputs[-1].zero_()
    arguments = [device.upload(one.view(torch.uint8).numpy().tobytes()) for one in inputs]
    is_strongest = kind == "cuda" and chip == "sm_90a"
    operands, formula = [one.to(kind) for one in inputs], _formula(torch, name, is_strongest)
    expected = formula(*operands).cpu()

    function, result = (
        ctypes.CDLL(str(KIT / FOLDER / f"{name}.{chip}.so"))[SYMBOL],
        new_result(expected.ndim),
    )

    def run() -> None:
        if result.allocation:
            device.free_in_order(c_void_p(result.allocation))
        device.check(function(*arguments, *[byref(result)] * record["has_result"], None))

    run()
    device.synchronize()
    like = expected if record["has_result"] else inputs[-1]
    output = c_void_p(result.data) if record["has_result"] else arguments[-1]
    raw = bytearray(device.download(output, like.numel() * like.element_size()))
    actual = torch.frombuffer(raw, dtype=like.dtype).reshape(like.shape).float()
    error, largest = (actual - expected).abs().max(), expected.abs().max().float()
    if not error <= (0.02 * largest if like.is_floating_point() else 0):
        fail(WRONG, f"{name}: the error is {error}, and the largest element {largest}")
    peer = clock.median_seconds(lambda: formula(*operands))
    return {"heddle": clock.median_seconds(run), "torch": peer}


def measure(manifest: dict[str, Any], deadline: float) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    for name in manifest["tensor"] if importlib.util.find_spec("torch") else []:
        verdict, output = start_worker([sys.executable, "-m", __name__, name], deadline, KIT)
        # A worker prints a line for each chip, so a late failure loses no earlier one.
        for line in output.splitlines():
            outcomes.update(json.loads(line) if line.startswith('{"') else {})
        if verdict != "ok":
            outcomes[name] = verdict
            print(f"--- {name}: {verdict}", *output.splitlines()[-5:], sep="\n", file=sys.stderr)
    return outcomes


def tabulate(outcomes: dict[str, Outcome]) -> list[list[str]]:
    rows = [["Program", "heddle", "torch", "Speed / torch's", "Target"]]
    for name, times in outcomes.items():
        targets = TARGETS.get(name.rpartition(" ")[2], {})
        least = next((targets[kind] for kind in targets if kind in name), math.nan)
        if isinstance(times, str):
            rows.append([name, times, "-", "-", "-"])
            continue
        cells = [f"{times[who] * 1e6:,.1f}" for who in ("heddle", "torch")]
        target = "-" if math.isnan(least) else f"{least:.0%}"
        rows.append([name, *cells, f"{times['torch'] / times['heddle']:.0%}", target])
    return rows


def main(name: str) -> None:
    cuda = importlib.import_module("torch").cuda
    runs_all = not cuda.is_available() or cuda.get_device_capability() == (9, 0)
    for chip in CHIPS[: None if runs_all else 1]:
        print(json.dumps({f"{name} {chip}": work(name, chip)}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
