"""The cache of traces must give a graph only to the same computation."""

import functools

import pytest
import torch
import torch.nn.functional as F
from matching import assert_same, compile
from torch._dynamo.utils import counters
from torch.nn.attention import SDPBackend, sdpa_kernel

import heddle.torch


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HEDDLE_CACHE_DIR", str(tmp_path))


def is_traced(function, *inputs, verify=assert_same):
    """As a new process would find it."""
    torch._dynamo.reset()
    before = counters["aot_autograd"]["total"]
    verify(function, *inputs)
    return counters["aot_autograd"]["total"] > before


def test_a_trace_serves_other_values_and_keeps_its_constants():
    def layer(x, weight):
        return F.gelu(F.linear(x, weight))[..., 1:3] * torch.tensor([2.0, 3.0]), F.max_pool1d(x, 2)

    traced = [is_traced(layer, torch.randn(3, 4), torch.randn(5, 4)) for _ in range(2)]
    assert traced == [True, False]


def test_graphs_or_inputs_that_differ_share_no_trace():
    def scale(factor, dim=0):
        return lambda x: 1 / (x * factor).cumsum(dim=dim)

    x = torch.randint(1, 9, (4, 4))
    cases = [(scale(factor), x) for factor in (1, 1.0, True, 0.0, -0.0)]
    cases += [(scale(1), other) for other in (x.t(), x[1:], x[:3], x.int())]
    cases += [(scale(1, dim=1), x), (lambda a, b: a - b, x, x * 2), (lambda a, b: b - a, x, x * 2)]
    assert all(is_traced(*case) for case in cases)
    assert not any(is_traced(*case) for case in cases)


def test_states_that_differ_share_no_trace():
    def attend(x):
        return F.scaled_dot_product_attention(x, x, x) + torch.ones(1)

    x = torch.ones(1, 1, 8, 8)
    assert is_traced(attend, x) and not is_traced(attend, x)
    for state in torch.autocast("cpu"), sdpa_kernel(SDPBackend.MATH), torch.inference_mode():
        with state:
            assert is_traced(attend, x)
    torch.set_default_dtype(torch.float64)
    try:
        assert is_traced(attend, x)
    finally:
        torch.set_default_dtype(torch.float32)


def test_what_aotautograd_must_finish_is_always_traced():
    def view(function, x):
        assert compile(function)(x)._base is x

    def learn(function, x):
        assert torch.autograd.grad(compile(function)(x), x)[0].tolist() == [1, 1]

    def leave_grad_off(function, x):
        with torch.enable_grad():
            compile(function)(x)
            assert not torch.is_grad_enabled()

    def turn_off(x):
        torch.set_grad_enabled(False)
        return x + 1

    def resize(function, x):
        assert [len(compile(function, dynamic=True)(x[:size])) for size in (3, 4)] == [3, 4]

    for _ in range(2):
        assert is_traced(lambda x: x.add_(1) * 2, torch.ones(2))
        assert is_traced(lambda x: x[1:], torch.ones(2), verify=view)
        assert is_traced(lambda x: x.sum(), torch.ones(2, requires_grad=True), verify=learn)
        assert is_traced(turn_off, torch.ones(2), verify=leave_grad_off)
        assert is_traced(lambda x: x + 1, torch.ones(5), verify=resize)


def test_a_function_that_is_not_pytorchs_is_always_traced():
    @torch.compiler.allow_in_graph
    def shift(x):
        return x + offset

    for offset in 1, 2:  # noqa: B007
        assert is_traced(lambda x: shift(x) * 2, torch.ones(2))


def test_ops_in_eager_see_neither_autograd_nor_autocast():
    def measure(x):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            return torch.linalg.det(x), torch.addbmm(x, x[None], x[None])

    def verify(function, x):
        with pytest.warns(heddle.torch.FallbackWarning), torch.autocast("cpu"):
            assert not any(one.requires_grad for one in assert_same(function, x))

    x = torch.randn(3, 3, requires_grad=True)
    assert [is_traced(measure, x, verify=verify) for _ in range(2)] == [True, False]


class Exponential:
    def __get__(self, x, owner):
        return self if x is None else functools.partial(self, x)

    def __call__(self, x, dim):
        return x.exp()


@pytest.mark.parametrize(
    "replacement",
    [
        lambda x, dim: x.exp(),
        Exponential(),
        functools.partialmethod(lambda x, dim: x.exp()),
        property(lambda x: lambda dim: x.exp()),
        torch.Tensor.log_softmax,
    ],
    ids=["function", "object", "partial method", "property", "another of its own"],
)
def test_a_patched_pytorch_shares_no_trace_with_a_plain_one(monkeypatch, replacement):
    def normalize(x):
        return F.softmin(x, 0)

    x = torch.arange(4.0)
    assert is_traced(normalize, x)
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "softmax", replacement)
        assert is_traced(normalize, x)
    assert not is_traced(normalize, x)


def test_a_change_of_an_inputs_strides_is_not_hidden():
    for x in torch.arange(4.0).view(2, 2), torch.arange(4.0).view(2, 2).t():
        assert is_traced(lambda x: torch.as_strided_(x, (2, 2), (2, 1)) + 1, x.clone())
