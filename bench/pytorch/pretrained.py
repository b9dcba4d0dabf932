"""Seven pretrained models, loaded by name from huggingface.co, with seeded inputs."""

from collections.abc import Callable
from typing import Any

import timm
import torch
import transformers

# A model, and its arguments by name.
Case = tuple[Any, dict[str, Any]]


def _load(kind: str, name: str) -> Any:
    return getattr(transformers, kind).from_pretrained(name, dtype=torch.float32)


def _tokens(count: int) -> Any:
    return torch.randint(30000, (1, count))


def _causal(name: str) -> Case:
    return _load("AutoModelForCausalLM", name), {"input_ids": _tokens(16), "use_cache": False}


_MAKERS: dict[str, Callable[[], Case]] = {
    "minilm": lambda: (
        _load("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"),
        {"input_ids": _tokens(16), "attention_mask": (torch.arange(16) < 13).long()[None]},
    ),
    "resnet18": lambda: (
        timm.create_model("resnet18.a1_in1k", pretrained=True),
        {"x": torch.randn(1, 3, 224, 224)},
    ),
    "distilgpt2": lambda: _causal("distilbert/distilgpt2"),
    "gpt2": lambda: _causal("openai-community/gpt2"),
    "smollm2": lambda: _causal("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "vit": lambda: (
        _load("AutoModelForImageClassification", "google/vit-base-patch16-224"),
        {"pixel_values": torch.randn(1, 3, 224, 224)},
    ),
    "whisper": lambda: (
        _load("AutoModelForSpeechSeq2Seq", "openai/whisper-tiny"),
        {
            "input_features": torch.randn(1, 80, 3000),
            "decoder_input_ids": _tokens(8),
            "use_cache": False,
        },
    ),
}
NAMES = list(_MAKERS)


def load(name: str) -> Case:
    torch.manual_seed(0)
    model, arguments = _MAKERS[name]()
    return model.eval(), arguments
