"""Ten steps beside eager, and gradients that no guard has seen."""

import copy

import pytest
import torch
import torch.nn.functional as F
from matching import compile
from torch import nn

import heddle.torch


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 32), nn.Parameter(torch.randn(12, 32))
        layer = nn.TransformerEncoderLayer(32, 4, 64, 0.0, "gelu", batch_first=True)
        self.layers, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(32, 50)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(12))

    def forward(self, tokens):
        x = self.layers(self.words(tokens) + self.places, self.mask, is_causal=True)
        return self.head(x).flatten(0, 1)


def make_transformer():
    tokens = torch.randint(50, (4, 13))
    return Transformer(), tokens[:, :-1], tokens[:, 1:].flatten()


def make_convolutional_net():
    first = nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(8, 16, 3, stride=2), nn.ReLU(), nn.AdaptiveAvgPool2d(1)
    model = nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(16, 10))
    return model, torch.randn(8, 3, 16, 16), torch.randint(10, (8,))


def train(model, x, labels, prepare):
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9), []
    find_loss = prepare(lambda: F.cross_entropy(model(x), labels))
    for _ in range(10):
        optimizer.zero_grad()
        (loss := find_loss()).backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses), model.state_dict()


@pytest.mark.parametrize("make", [make_transformer, make_convolutional_net])
def test_losses_and_weights_are_eagers(make):
    model, *data = make()
    losses, state = train(copy.deepcopy(model), *data, compile)
    expected, expected_state = train(model, *data, lambda function: function)
    print(f"eager's losses: {expected}; ours differ by {(losses - expected).abs().max():.2g}")
    assert expected[-1] < 0.9 * expected[0]
    torch.testing.assert_close(losses, expected, rtol=1e-5, atol=1e-5)
    torch.testing.assert_close(state, expected_state, rtol=1e-4, atol=1e-4)


def test_a_hook_may_change_the_strides_of_saved_tensors():
    def factor(w):
        return torch.linalg.cholesky(w @ w.t())

    w, seed = (torch.randn(4, 4) + 3 * torch.eye(4)).requires_grad_(), torch.randn(4, 4)
    with pytest.warns(heddle.torch.FallbackWarning):
        with torch.autograd.graph.saved_tensors_hooks(lambda x: x.contiguous(), lambda x: x):
            ours, theirs = compile(factor)(w), factor(w)
        torch.testing.assert_close(*(torch.autograd.grad(y, w, seed) for y in (ours, theirs)))


@pytest.mark.parametrize("changed", ["input", "weight", "result"])
def test_autograd_sees_a_change_to_what_a_saved_view_shares(changed):
    x, weight = torch.ones(1, 2, 2, requires_grad=True), torch.ones(3, 2, requires_grad=True)
    result = compile(lambda x, weight: (x @ weight.t()).exp())(x, weight)
    with torch.no_grad():
        {"input": x, "weight": weight, "result": result}[changed].mul_(5)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_a_result_that_is_not_saved_may_be_changed():
    x, weight = torch.ones(1, 2, 2), torch.ones(3, 2, requires_grad=True)
    compile(lambda x, weight: x @ weight.t())(x, weight).mul_(5).sum().backward()
    assert torch.equal(weight.grad, torch.full([3, 2], 10.0))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("view", [torch.t, lambda x: x[None], lambda x: x[1:, ::2]])
def test_a_change_to_a_returned_view_leaves_the_saved_values_alone(view, dynamic):
    x = torch.randn(3, 4, requires_grad=True)
    compile(lambda x: view(x.exp()), dynamic=dynamic)(x).mul_(2).sum().backward()
    torch.testing.assert_close(x.grad, *torch.autograd.grad(2 * view(x.exp()).sum(), x))


@pytest.mark.parametrize(
    "loss",
    [
        lambda wrap, x, y: wrap(lambda x, y: (x + y.view(2, 3)).sin())(x, y),
        lambda wrap, x, y: wrap(lambda x, y: x.view(1, 6) + y.view(1, 6))(x, y).sin(),
        lambda wrap, x, y: (wrap(lambda x: x.view(6) + 1)(x) + wrap(lambda y: y + 1)(y)).sin(),
    ],
    ids=["a view of another", "two views of the one given", "one that two graphs get"],
)
def test_gradients_accumulate_in_memory_of_their_own(loss):
    x, y = torch.zeros(2, 3, requires_grad=True), torch.zeros(6, requires_grad=True)
    for _ in range(2):
        loss(compile, x, y).sum().backward()
    # Eager's own accumulation shares two views of one gradient.
    once = torch.autograd.grad(loss(lambda function: function, x, y).sum(), [x, y])
    torch.testing.assert_close([x.grad, y.grad], [2 * one for one in once])


def test_gradients_whose_memory_does_not_hold_their_values():
    triple, x, seed = compile(lambda x: x * 3), torch.randn(4, requires_grad=True), torch.randn(4)
    assert torch.equal(*torch.autograd.grad(triple(x), x, torch._neg_view(seed)), -3 * seed)
    assert torch.equal(*torch.autograd.grad(triple(x).sgn().sum(), x), torch.zeros(4))
