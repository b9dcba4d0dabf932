"""Whole models. They are downloaded, and take minutes."""

import copy

import pytest
import torch
import transformers
from matching import assert_matches, compile, move, widen

from bench.pytorch import pretrained

pytestmark = pytest.mark.pretrained


def first(output):
    return output if isinstance(output, torch.Tensor) else output[0]


@pytest.mark.on_device
@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, "float32") for name in pretrained.NAMES), ("gpt2", "bfloat16")],
)
@torch.no_grad()
def test_model_matches_eager(name, dtype, device):
    model, arguments = pretrained.load(name)
    model.to(getattr(torch, dtype))
    actual = first(compile(copy.deepcopy(model).to(device))(**move(arguments, device)))
    expected = first(model(**arguments))
    assert_matches(move(actual, "cpu"), expected, first(model.double()(**widen(arguments))))


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_gpt2_generates_the_same_twenty_tokens(cache):
    model, _ = pretrained.load("gpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    prompt = tokenizer("A loom holds the warp, and the heddle", return_tensors="pt")
    settings = {"max_new_tokens": 20, "min_new_tokens": 20, "do_sample": False}
    settings |= {"cache_implementation": cache, "disable_compile": True}
    expected = model.generate(**prompt, **settings)
    lengths, forward = [], compile(model.forward)

    def step(module, args, kwargs):
        lengths.append(kwargs["input_ids"].shape[1])

    model.forward = forward
    model.register_forward_pre_hook(step, with_kwargs=True)
    assert torch.equal(model.generate(**prompt, **settings), expected)
    assert lengths == [prompt.input_ids.shape[1]] + [1] * 19
