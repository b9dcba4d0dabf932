"""The worker of `backend.py`: `python -m bench.kit.networks BACKEND MODEL BATCH DEVICE SIZE`."""

from __future__ import annotations

import copy
import json
import sys
from typing import Any

import torch
import transformers

from bench.kit.clocks import CLOCKS
from bench.kit.probe import Probe
from bench.kit.workers import WRONG, fail

KINDS = {"bert": "Bert", "gpt2": "GPT2", "vit": "ViT", "resnet": "ResNet"}
SMALL = {"num_hidden_layers": 1, "hidden_size": 64, "num_attention_heads": 2}


def make(name: str, batch: int, is_small: bool) -> tuple[Any, dict[str, Any]]:
    """The base models and ResNet-50, on seeded weights, since the machine may have no network."""
    torch.manual_seed(0)
    config = getattr(transformers, f"{KINDS[name]}Config")(**(SMALL if is_small else {}))
    model = getattr(transformers, f"{KINDS[name]}Model")(config).eval().bfloat16()
    if name in ("bert", "gpt2"):
        tokens = torch.randint(30000, (batch, 16 if is_small else 512))
        return model, {"input_ids": tokens, "use_cache": False}
    # As cuDNN wants them.
    layout = torch.channels_last if name == "resnet" else torch.contiguous_format
    images = torch.randn(batch, 3, 224, 224).bfloat16().to(memory_format=layout)
    return model.to(memory_format=layout), {"pixel_values": images}


def verify(actual: Any, model: Any, arguments: dict[str, Any]) -> None:
    """The error against eager in f32 is at most four times that of eager in bf16."""
    wide = {key: x.float() if key == "pixel_values" else x for key, x in arguments.items()}
    exact = copy.deepcopy(model).float()(**wide)[0]
    ours, theirs = ((one - exact).norm() for one in (actual, model(**arguments)[0]))
    if not ours <= 4 * theirs:
        fail(WRONG, f"the error is {ours}, and eager's {theirs}")


def main(backend: str, name: str, batch: str, device: str, size: str) -> None:
    torch.set_grad_enabled(False)
    model, arguments = make(name, int(batch), size == "small")
    arguments = {key: x.to(device) if torch.is_tensor(x) else x for key, x in arguments.items()}
    probe = Probe(backend, model.to(device), arguments)
    verify(probe.output[0], model, arguments)
    clock = CLOCKS[device]()
    times = {"compile": probe.start_seconds}
    times["call"] = clock.median_seconds(probe.call)
    print(json.dumps(times), flush=True)
    if device == "cuda":
        # A CUDA graph hides the host, and so gives Inductor's best.
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            outputs = probe.call()
        times["replay"] = clock.median_seconds(graph.replay)
        verify(next(x for x in outputs if x.shape == probe.output[0].shape), model, arguments)
        print(json.dumps(times), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
