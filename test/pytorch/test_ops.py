"""Each family of ops beside eager, where its rules are easy to miss. `./dev bench` samples more."""

import math

import pytest
import torch
import torch.nn.functional as F
from matching import assert_matches, assert_same, compile, move, widen

pytestmark = pytest.mark.on_device

EDGES = torch.tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, 1.5, -2.5, 7.0])


def test_types_are_promoted_as_in_eager(device):
    def mix(half, whole, byte, flag, single):
        sums = half + whole, byte + whole, byte + 200, flag + flag, half * single, flag + 1.5
        return *sums, whole / whole, half > 0.1, byte < whole, flag.sum(), byte.cumsum(0)

    whole, byte = torch.arange(-4, 4, dtype=torch.int32), torch.arange(100, 108).byte()
    half, single = torch.full([8], 0.1).bfloat16(), torch.tensor(3.3, dtype=torch.float64)
    assert_same(mix, half, whole, byte, whole > 0, single, device=device, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_factor_that_changes_keeps_its_precision(dtype, device):
    def scale(x, factor):
        return x * factor, factor * x, x / factor

    compiled, x = compile(scale), torch.randn(64, dtype=dtype) / 8
    for factor in 2.0, 70000.0, 1.0039:
        actual = move(compiled(move(x, device), factor), "cpu")
        torch.testing.assert_close(actual, scale(x, factor), rtol=0, atol=0)


def test_nans_and_infinities(device):
    def meet(x):
        column, table = x[:, None], x[:, None] * x
        extremes = torch.maximum(column, x), torch.fmin(column, x), x.clamp(-1, 1), x.relu()
        reduced = table.amax(1), table[1:, 1:].argmin(1), x.argmax(), table[1:, 1:].softmax(1)
        return *extremes, *reduced, column % x, x.sign(), x**0.5, x.sort(stable=True).indices

    assert_same(meet, EDGES, device=device)


def test_a_term_of_a_product_that_counts_for_nothing_is_not_read(device):
    def add(x, nans):
        return torch.addmm(x, nans, x, alpha=0), torch.addmm(nans, x, x, beta=0)

    assert_same(add, torch.randn(2, 2), torch.full([2, 2], math.nan), device=device)


def test_integers_divide_and_shift_as_in_eager(device):
    def divide(a, b):
        return a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc"), a << b, a >> b, a**2

    a = torch.tensor([7, -7, 0, 2**62])[:, None]
    assert_same(divide, a, torch.tensor([2, -2, -1, 64, 5]), device=device)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_small_floats_are_summed_in_f32(dtype, device):
    def add_up(x):
        return x.sum(), x.mean(), x.cumsum(0)[-1] + 0, x[None] @ x[:, None], x.var()

    total, *_ = assert_same(add_up, torch.ones(4096, dtype=dtype), device=device)
    assert total == 4096


def test_strided_inputs_and_views(device):
    def look(a, b, c):
        return a + 1, a.t().reshape(-1) * 2, b.sum(0), c * c.flip(1), b.unfold(1, 2, 1) - 1

    whole = torch.randn(6, 8)
    assert_same(look, whole.t(), whole[::2, 4::2], whole[:1].expand(3, 8), device=device)


def test_pieces(device):
    def join(a, b):
        changed = a.clone()
        changed[1, ::2] = b[0, :3]
        return torch.cat([a, b.double()]), F.pad(a, (2, -1), value=7), changed, a.repeat(2, 2)

    assert_same(join, torch.randn(3, 5), torch.randn(2, 5), device=device)


def test_reads_and_writes_at_indices(device):
    def index(x, at):
        spread = at[:, None].expand(-1, 5)
        reads = x[at - 4], x[:, at], x.gather(0, spread), F.embedding(at, x)
        return *reads, x.index_add(0, at, x), x.scatter_reduce(0, spread, x, "amax"), x.topk(2)

    assert_same(index, torch.randn(4, 5), torch.tensor([3, 0, 3, 1]), device=device)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_convolutions_and_pooling(layout, device):
    def slide(x, filters, bias):
        y = F.conv2d(x, filters, bias, stride=2, padding=1, groups=2)
        back = F.conv_transpose2d(y, filters, stride=2, dilation=2, groups=2)
        pooled = F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
        return y, back, *pooled, F.avg_pool2d(x, 3, 2, 1), F.adaptive_avg_pool2d(x, (2, 4))

    x = torch.randint(-4, 5, (2, 4, 9, 7)).float().to(memory_format=layout)
    filters = torch.randint(-4, 5, (6, 2, 3, 3)).float().to(memory_format=layout)
    assert_same(slide, x, filters, torch.arange(6.0), device=device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["causal", "masked", "grouped"])
def test_attention(kind, dtype, device):
    def attend(q, k, v, mask):
        given = {"causal": {"is_causal": True}, "masked": {"attn_mask": mask}}
        heads = (x.transpose(1, 2) for x in (q, k, v))
        return F.scaled_dot_product_attention(*heads, **given.get(kind, {"enable_gqa": True}))

    shared = 1 if kind == "grouped" else 2
    mask = (torch.rand(2, 1, 64, 64) > 0.3).to(dtype).log()
    # Eager gives zeros for a query that sees no key.
    mask[0, 0, 5] = -math.inf
    inputs = [*(torch.randn(2, 64, heads, 32, dtype=dtype) for heads in (2, shared, shared)), mask]
    actual = move(compile(attend)(*move(inputs, device)), "cpu")
    assert_matches(actual, attend(*inputs), attend(*widen(inputs)))


def test_attention_gives_zeros_where_every_score_is_minus_infinity(device):
    q, k = torch.ones(1, 1, 16, 16), torch.full((1, 1, 16, 16), -math.inf)
    assert not assert_same(F.scaled_dot_product_attention, q, k, q + 1, device=device).any()


@pytest.mark.parametrize("name", ["bool", "int8", "int64", "bfloat16", "float32", "float64"])
def test_scalars_that_stay_on_the_host(name, device):
    def scale(x, factor):
        return x * factor, (x @ x + factor).softmax(0)

    compiled, x = compile(scale), torch.randn(16, 16)
    for factor in torch.tensor([-3, 0, 2]).to(getattr(torch, name)):
        torch.testing.assert_close(move(compiled(move(x, device), factor), "cpu"), scale(x, factor))


def test_a_layer_in_bf16(device):
    def layer(x, weight, bias):
        return F.layer_norm(F.gelu(F.linear(x, weight, bias)) + x, [128])

    inputs = [torch.randn(shape).bfloat16() for shape in ((2, 40, 128), (128, 128), (128,))]
    actual = move(compile(layer)(*move(inputs, device)), "cpu")
    assert_matches(actual, layer(*inputs), layer(*widen(inputs)))
