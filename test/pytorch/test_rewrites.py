"""The ops that the backend decomposes itself. A fallback fails a test."""

import copy

import pytest
import torch
import torch.nn.functional as F
from matching import assert_same, compile
from torch import nn

import heddle


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.optim.AdamW, {"amsgrad": True}),
        (torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
    ],
)
def test_optimizers_that_take_all_tensors_at_once(kind, options):
    def train(prepare):
        torch.manual_seed(0)
        weights = [nn.Parameter(torch.randn(shape)) for shape in ((5, 3), (7,))]
        optimizer = kind(weights, lr=0.1, weight_decay=0.1, foreach=True, **options)
        step = prepare(
            lambda: (nn.utils.clip_grad_norm_(weights, 1, foreach=True), optimizer.step())
        )
        for _ in range(3):
            for weight in weights:
                weight.grad = torch.randn_like(weight)
            step()
        return weights, optimizer.state_dict()["state"]

    ours = train(lambda function: torch.compile(function, backend="heddle"))
    torch.testing.assert_close(ours, train(lambda function: function))


def test_each_form_of_a_foreach_op():
    def apply(xs, ys, one):
        return [
            torch._foreach_sub(xs, ys, alpha=2),
            torch._foreach_add(xs, [1, 2.5]),
            torch._foreach_div(xs, one),
            torch._foreach_pow(2, xs),
            torch._foreach_maximum(xs, 0.5),
            torch._foreach_minimum(xs, ys),
            torch._foreach_addcdiv(xs, ys, ys, [2, 3]),
            torch._foreach_lerp(xs, ys, 0.25),
            torch._foreach_norm(xs, 1),
        ]

    xs, ys = ([torch.randn(3, 2), torch.randn(5)] for _ in range(2))
    xs[1][0] = torch.nan
    assert_same(apply, xs, ys, torch.tensor(3.0))


@pytest.mark.parametrize(("activation", "norm_first"), [("relu", False), ("gelu", True)])
def test_the_fast_path_of_an_encoder_layer(activation, norm_first):
    options = {"activation": activation, "norm_first": norm_first, "batch_first": True}
    layer = nn.TransformerEncoderLayer(16, 2, 24, **options).eval()
    causal = torch.ones(5, 5, dtype=torch.bool).triu(1)
    padding = torch.arange(5) >= torch.tensor([[5], [3], [4]])

    def encode(x):
        return layer(x), layer(x, causal), layer(x, None, padding), layer(x, causal, padding)

    with torch.no_grad():
        for weight in layer.parameters():
            weight.normal_(std=0.3)
        assert_same(encode, torch.randn(3, 5, 16))


def test_gradients_of_weight_norm_adaptive_pooling_and_dynamic_group_norm():
    convolution = nn.utils.parametrizations.weight_norm(nn.Conv2d(2, 4, 3))
    model, x = (
        nn.Sequential(convolution, nn.GroupNorm(2, 4), nn.AdaptiveMaxPool2d(2)),
        torch.randn(3, 2, 6, 8),
    )
    torch._dynamo.mark_dynamic(x, 0)
    twin = copy.deepcopy(model)
    for function in compile(model), twin:
        function(x).square().sum().backward()
    gradients = ([weight.grad for weight in one.parameters()] for one in (model, twin))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_assertions_are_compiled():
    def check(x):
        torch._assert_async(x.sum() > 0, 'not "100%1" positive')

    assert_same(lambda x: F.one_hot(x, 4) * 2, torch.tensor([0, 3, 1]))
    compiled = compile(check)
    compiled(torch.ones(3))
    with pytest.raises(heddle.RunError, match='not "100%1" positive'):
        compiled(-torch.ones(3))
