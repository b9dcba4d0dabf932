"""What surrounds the ops: memory, shapes, fallbacks, errors and the cache."""

import os
import re
import sys

import pytest
import torch
import torch.nn.functional as F
from matching import assert_same, compile

import heddle.torch
from scripts import tools


def test_inputs_are_changed_as_in_eager():
    def update(x, cache, at):
        x.mul_(2)[0].add_(1)
        cache.index_copy_(0, at, x)
        return cache.sum(0)

    assert_same(update, torch.randn(2, 3), torch.randn(5, 3), torch.tensor([4, 1]))


def test_inputs_are_read_before_they_are_changed():
    def update(a, b, c):
        doubled, old = a * 2, b.clone()
        a.zero_()
        b.copy_(c)
        c.copy_(old)
        return doubled

    def replace(x):
        x.data = x.data + 1
        return x * 2

    assert_same(update, *(torch.randn(4) for _ in range(3)))
    assert_same(replace, torch.randn(4))


def test_a_place_in_an_input_that_has_moved_is_an_error():
    compiled, whole = compile(lambda x: x.as_strided([2], [1], 4) + 0), torch.arange(20.0)
    assert compiled(whole[:8]).tolist() == [4, 5]
    with pytest.raises(heddle.RunError, match="storage offset 0, and got one at 4"):
        compiled(whole[4:12])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("number", [1.0039, 0.1, 70000.0])
def test_numbers_are_rounded_just_where_eager_rounds_them(number, dtype):
    def combine(x, single):
        formulas = torch.add, torch.sub, torch.mul, torch.div, torch.fmod, torch.eq
        pairs = (x, number), (x, single), (single, x)
        return [formula(*pair) for formula in formulas for pair in pairs]

    assert_same(combine, torch.randn(64, dtype=dtype), torch.tensor(number), rtol=0, atol=0)


def test_every_byte_but_zero_is_true():
    flags = torch.tensor([0, 1, 2, 4, 255, 0], dtype=torch.uint8).view(torch.bool)
    for x in flags, flags[::2]:
        assert_same(lambda x, at: (x.int(), x.sum(), ~x, x[at].int()), x, torch.tensor([2, 1]))


def test_batched_gradients_are_refused():
    with pytest.raises(heddle.RunError, match="leave `vectorize`"):
        torch.autograd.functional.jacobian(compile(torch.sin), torch.ones(3), vectorize=True)


def test_dual_tensors_are_refused_by_a_graph_that_was_traced_without():
    double, x = compile(lambda x: x * 2), torch.ones(1)
    double(x)
    with torch.autograd.forward_ad.dual_level():
        assert double(x) == 2
        with pytest.raises(heddle.RunError, match="dual tensors"):
            double(torch.autograd.forward_ad.make_dual(x, x))


def test_jagged_tensors():
    double = compile(lambda x: x * 2)
    for lengths in (2, 4), (3, 5):
        x = torch.nested.nested_tensor([torch.randn(n, 3) for n in lengths], layout=torch.jagged)
        assert torch.equal(double(x).values(), x.values() * 2)


def test_inputs_that_share_memory_see_each_others_changes():
    def update(a, b):
        a.add_(1)
        return a + b

    ours, theirs = torch.arange(8.0), torch.arange(8.0)
    assert torch.equal(compile(update)(ours[1:], ours[:-1]), update(theirs[1:], theirs[:-1]))
    assert torch.equal(ours, theirs)


def test_results_share_memory_just_where_eagers_do():
    def look(x):
        y = x + 1
        return x[1:], y, y.t(), x.clone(), x + 1, torch.zeros(3), torch.zeros(3)

    def find_sharing(results):
        places = [one.untyped_storage().data_ptr() for one in (x, *results)]
        return [places.index(place) for place in places]

    x = torch.randn(3, 4)
    assert find_sharing(compile(look)(x)) == find_sharing(look(x))


def test_an_op_with_nothing_to_do_still_makes_a_copy():
    x = torch.ones(1, 2, 1, 1)
    compile(lambda x: F.channel_shuffle(x, 1))(x).zero_()
    assert x.all()


def test_a_write_through_a_view_that_overlaps_itself_is_kept():
    with pytest.warns(heddle.torch.FallbackWarning, match="may share memory"):
        assert_same(lambda x: x.as_strided((2, 4), (2, 1))[0].mul_(-1).sum(), torch.arange(6.0))


def test_a_later_call_leaves_earlier_results_alone():
    double = compile(lambda x: (x * 2).softmax(0) @ x.t())
    x = torch.randn(4, 4)
    first = double(x)
    kept = first.clone()
    double(x + 1)
    assert torch.equal(first, kept)


def test_inputs_may_be_misaligned_empty_or_scalars():
    whole, add = torch.randn(40), compile(lambda x, y: (x + y, x.sum()))
    for x in whole[:32], whole[1:33], whole[:0], whole[3]:
        torch.testing.assert_close(add(x, whole[5]), (x + whole[5], x.sum()))


def test_dynamic_shapes_and_numbers():
    def scale(x, factor, count):
        return x.view(-1, 2).sum(1) * factor + x.shape[0], x[:count] + 1, count * 2

    compiled = compile(scale, dynamic=True)
    for size, factor, count in (6, 0.5, 2), (10, 1.5, 3), (6, 2.5, 5):
        x = torch.randn(size, 4)
        torch.testing.assert_close(compiled(x, factor, count), scale(x, factor, count))


def test_many_shapes_get_a_warning_with_the_remedy():
    compiled = compile(lambda x: x[1:], dynamic=True)
    with pytest.warns(heddle.CompileWarning, match="32 sets of shapes; pad") as caught:
        assert [len(compiled(torch.empty(size + 1))) for size in range(3, 43)] == [*range(3, 43)]
    assert len(caught) == 1


def test_an_op_with_no_lowering_is_named_once_and_the_rest_is_compiled():
    def solve(x):
        return torch.linalg.det(x.exp()).sin() + torch.linalg.det(x.cos())

    compiled, inputs = compile(solve, dynamic=True), [torch.randn(n, 3, 3) for n in (2, 4)]
    with pytest.warns(heddle.torch.FallbackWarning, match="linalg_det") as caught:
        torch.testing.assert_close([compiled(x) for x in inputs], [solve(x) for x in inputs])
    assert len(caught) == 1
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        compiled(inputs[0])
    ran = {event.name.removeprefix("aten::") for event in profile.events()}
    assert "_linalg_det" in ran and not ran & {"exp", "sin", "cos"}


def test_random_ops_draw_eagers_numbers():
    def drop(x):
        return F.dropout(x + 1, 0.5) * torch.rand_like(x)

    x = torch.randn(100)
    with pytest.warns(heddle.torch.FallbackWarning):
        compiled = compile(drop)
        compiled(x)
    results = [torch.manual_seed(1) and function(x) for function in (compiled, drop)]
    torch.testing.assert_close(*results)


def test_sizes_that_depend_on_data_run_in_eager():
    with pytest.warns(heddle.torch.FallbackWarning):
        assert_same(lambda x: (x * 2)[x > 0].exp(), torch.randn(20))


@pytest.mark.parametrize(
    "function",
    [lambda x, at: x[at], lambda x, at: x.index_add(0, at, x[:1]), lambda _, at: 8 // (at - 4)],
)
def test_a_bad_index_or_divisor_is_an_error_and_the_next_call_works(function):
    compiled, x = compile(function), torch.randn(4, 3)
    with pytest.raises(heddle.RunError, match=r"out of range|divided by zero"):
        compiled(x, torch.tensor([4]))
    torch.testing.assert_close(compiled(x, torch.tensor([3])), function(x, torch.tensor([3])))


@pytest.mark.parametrize("bad", [-1, 4])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, at: x.index_add(1, at, x[:, :1], alpha=2),
        lambda x, at: x.index_copy(1, at, -x[:, :1]),
        lambda x, at: F.max_unpool1d(x[:, :2], torch.stack([at, at * 0]).repeat(1, 2).tril(), 2),
    ],
    ids=["index_add", "index_copy", "max_unpool"],
)
def test_an_index_wraps_or_reaches_another_row_only_where_eagers_does(function, bad):
    x = torch.randn(2, 1).repeat(1, 4)
    assert_same(function, x, torch.tensor([3]))
    with pytest.raises(heddle.RunError, match="out of range"):
        compile(function)(x, torch.tensor([bad]))


def test_index_fill_counts_from_the_end():
    def fill(x, at):
        return x.index_fill(1, at, 2.0), x.index_fill(-1, at, x[0, 0])

    assert_same(fill, torch.randn(2, 4), torch.tensor([-1, -4, 1]))


def test_deterministic_mode_adds_in_order():
    at, terms = torch.zeros(300, dtype=torch.long), torch.randn(300) * torch.logspace(0, 6, 300)
    torch.use_deterministic_algorithms(True)
    try:
        assert_same(lambda x: torch.zeros(1).scatter_add(0, at, x), terms, rtol=0, atol=0)
    finally:
        torch.use_deterministic_algorithms(False)


def test_options_are_refused():
    with pytest.raises(Exception, match="takes no mode"):
        compile(torch.sin, mode="max-autotune")(torch.ones(1))


def test_a_kernel_takes_parameters_and_bf16():
    kernel = heddle.compile(
        """func.func @double(%a: memref<?xbf16>, %b: memref<?xbf16>) {
          linalg.add ins(%a, %a : memref<?xbf16>, memref<?xbf16>) outs(%b : memref<?xbf16>)
          return
        }""",
        device="cpu",
    )
    a, b = torch.nn.Parameter(torch.randn(9).bfloat16()), torch.zeros(18).bfloat16()
    kernel(a, b[::2])
    assert torch.equal(b.view(9, 2), torch.stack([a * 2, a * 0], 1))
    with pytest.raises(heddle.ArgumentError, match="resolve_neg"):
        kernel(torch._neg_view(a), b[::2])


def test_the_manuals_examples_run_and_a_second_process_compiles_nothing(tmp_path, monkeypatch):
    pages = (tools.ROOT / name for name in ("README.md", "docs/pytorch.md"))
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", "".join(page.read_text() for page in pages))
    assert len(blocks) > 1
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEDDLE_CACHE_DIR", str(tmp_path / "cache"))

    def run():
        tools.run(sys.executable, "-Werror::UserWarning", "-c", "\n".join(blocks))
        return {entry.name: entry.inode() for entry in os.scandir(tmp_path / "cache")}

    assert (written := run()) and run() == written
