"""Graphs that change their inputs, which the compiled program then writes itself."""

import random

import pytest
import torch
from matching import assert_same, compile

import heddle


def list_eager_ops(function, *inputs):
    function(*inputs)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function(*inputs)
    return [event.name.removeprefix("aten::") for event in profile.events()]


def append(keys, length, new):
    keys.index_copy_(1, length + torch.arange(2, device=length.device), new)
    length.add_(2)
    return keys @ new.mT


@pytest.mark.on_device
def test_a_cache_of_keys(device):
    inputs = torch.randn(3, 16, 8), torch.tensor(5), torch.randn(3, 2, 8)
    assert_same(append, *inputs, device=device)


def test_a_cache_is_never_copied():
    inputs = torch.randn(1, 1 << 14, 8), torch.tensor(5), torch.randn(1, 2, 8)
    compiled = compile(lambda *given: append(*given)[:, :16] + 0)
    assert "copy_" not in list_eager_ops(compiled, *inputs)
    with torch.profiler.profile(profile_memory=True) as profile:
        compiled(*inputs)
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < inputs[0].nbytes


@pytest.mark.on_device
def test_old_values_are_read_before_new_ones_are_written(device):
    def mix(a, b, c):
        old = a.clone()
        a.copy_(a.t() + b.flip(0))
        b.copy_(old @ b)
        c.sub_(c.mean(0))
        return old, a.sum(1)

    assert_same(mix, torch.randn(24, 24), torch.randn(24, 24).t(), torch.randn(9, 5), device=device)


def test_a_changed_input_may_be_misaligned_or_come_to_overlap_another():
    def update(a, b):
        a.copy_(a * 2 + b.flip(0))

    compiled, ours = compile(update), torch.arange(64.0)
    theirs = ours.clone()
    for first, second in (0, 32), (1, 32), (0, 4), (8, 8):
        for function, whole in (compiled, ours), (update, theirs):
            function(whole[first : first + 16], whole[second : second + 16])
        assert torch.equal(ours, theirs)


def test_autograd_notices_the_change():
    x, weight = torch.ones(4), torch.ones(4, requires_grad=True)
    y = (x * weight).sum()
    compile(lambda x: x.mul_(2).sum())(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_autograd_notices_a_change_by_the_backward_pass():
    class Spoil(torch.autograd.Function):
        @staticmethod
        def forward(context, x, other):
            context.save_for_backward(other)
            return x * 1

        @staticmethod
        def backward(context, gradient):
            context.saved_tensors[0].mul_(10)
            return gradient, None

    x, other = torch.ones(2, requires_grad=True), torch.ones(2)
    y = compile(lambda *given: Spoil.apply(*given))(x * other, other)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_gradients_come_from_a_buffer_as_it_was():
    def scale(x, buffer):
        y = x * (buffer + 1) * buffer.split(1)[1].exp2()
        buffer.mul_(2)
        return y.sum()

    x = torch.ones(2, requires_grad=True)
    assert torch.autograd.grad(compile(scale)(x, torch.ones(2)), x)[0].tolist() == [4, 4]


def test_a_failed_assertion_stops_the_write_after_it():
    def step(x, change):
        new = x - change
        torch._assert_async(new.isfinite().all(), "diverged")
        x.copy_(new)

    x = torch.ones(2)
    with pytest.raises(heddle.RunError, match="diverged"):
        compile(step)(x, torch.tensor([1, torch.nan]))
    assert x.tolist() == [1, 1]


def test_an_input_is_read_before_its_memory_is_freed():
    def take(x):
        doubled = x * 2
        x.untyped_storage().resize_(0)
        return doubled

    assert compile(take)(torch.ones(2)).tolist() == [2, 2]


def make_program(seed):
    """Its numbers stay whole, so that any order of sums gives the same."""
    choose, names, lines = random.Random(seed).choice, ["a", "b", "c"], []

    def make_view():
        return choose(names) + choose(["", "", "", ".t()", ".flip(0)", "[:1]"])

    for number in range(choose([2, 4, 6])):
        x, y = make_view(), make_view()
        value = choose([f"{x} + {y}", f"{x}.clone()", f"{x} * 1", f"{x}.cumsum(1)", f"{x}.sum(0)"])
        lines.append(f"t{number} = ({value}).expand(4, 4).clone()")
        names.append(new := f"t{number}")
        target = choose("abc") + choose(["", "", ".t()"])
        changes = f".copy_({new})", f".add_({new})", f"[1:3] = {new}[:2]", f"[at] = {new}[:2]"
        lines.append(target + choose([*changes, f".index_add_(0, at, {new}[:2])", ".neg_()"]))
    lines.append(f"return {make_view()}, {make_view()} + 1")
    exec("def run(a, b, c, at):\n    " + "\n    ".join(lines), scope := {})
    return scope["run"]


@pytest.mark.parametrize("seed", range(12))
def test_random_updates(seed):
    inputs = [torch.randint(-9, 9, (4, 4)).float() for _ in range(3)]
    assert_same(make_program(seed), *inputs, torch.tensor([3, 0]))
