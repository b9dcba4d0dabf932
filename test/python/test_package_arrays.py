"""However NumPy's arrays lie in memory, a call is right or names the argument that it refuses."""

import numpy as np
import pytest
from calling import SAXPY, add, double, identity, random, two_steps
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.links

# Each makes a 4 x 6 view of a flat array of 200 floats.
LAYOUTS = {
    "offset": lambda flat: flat[1:25].reshape(4, 6),
    "strided": lambda flat: flat.reshape(10, 20)[1:9:2, 2::3],
    "fortran": lambda flat: flat[:24].reshape(4, 6, order="F"),
    "reversed": lambda flat: flat[:24].reshape(4, 6)[::-1, ::-1],
    "misaligned": lambda flat: np.ndarray((4, 6), np.float32, flat, 1),
    "odd strides": lambda flat: np.ndarray((4, 6), np.float32, flat, 0, (31, 5)),
    "big-endian": lambda flat: flat[:24].view(">f4").reshape(4, 6),
}
TYPES = [
    "memref<?x?xf32>",
    "memref<?x?xf32, strided<[?, ?], offset: ?>>",
    "memref<4x6xf32, strided<[1, 5], offset: 3>>",
]


@pytest.fixture(scope="module", params=TYPES)
def doubler(heddle, request):
    return heddle.compile(double(request.param), device="cpu")


@pytest.fixture(scope="module")
def steps(heddle):
    return heddle.compile(two_steps(), device="cpu", may_overlap=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_and_written_and_its_gaps_are_kept(doubler, layout):
    view = LAYOUTS[layout]
    source, target, expected = random(200), random(200, seed=1), random(200, seed=1)
    view(source)[...] = random(4, 6, seed=2)
    view(expected)[...] = 2 * view(source)
    doubler(view(source), view(target))
    assert target.tobytes() == expected.tobytes()
    assert doubler.compilations == 1


def test_read_only_and_broadcast_arrays_are_read_but_not_written(heddle, doubler):
    broadcast, out = np.broadcast_to(random(6), (4, 6)), random(4, 6)
    doubler(broadcast, out)
    assert_array_equal(out, 2 * broadcast)
    repeating = np.lib.stride_tricks.as_strided(out, (4, 6), (4, 4))
    for target in (np.frombuffer(bytes(96), np.float32).reshape(4, 6), repeating):
        with pytest.raises(heddle.ArgumentError, match="argument 1 is written"):
            doubler(random(4, 6), target)


def test_a_number_is_refused_where_its_update_would_be_lost(heddle):
    kernel = heddle.compile(double("memref<f32>"), device="cpu")
    out = np.zeros((), np.float32)
    kernel(np.float32(2), out)
    assert out == 4
    with pytest.raises(heddle.ArgumentError, match="argument 1 is written"):
        kernel(out, np.float32(0))


def assert_steps_match(kernel, choose):
    actual, expected = random(3000), random(3000)
    a, b, c = choose(expected)
    b += 1
    c[...] = a + a
    kernel(*choose(actual))
    assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "starts", [(0, 0, 2000), (1, 2, 2000), (503, 0, 2000), (7, 7, 7), (0, 900, 1800)], ids=str
)
def test_overlapping_memrefs_share_memory(steps, starts):
    assert_steps_match(steps, lambda flat: [flat[start : start + 1000] for start in starts])
    assert steps.compilations == 2


def test_interleaved_arrays_do_not_count_as_overlapping(heddle):
    kernel = heddle.compile(two_steps(), device="cpu")
    assert_steps_match(kernel, lambda flat: [flat[start::3] for start in range(3)])


def test_overlap_is_refused_by_default_since_it_may_be_a_race(heddle, doubler):
    a = random(5, 6)
    for target in (a[:-1], a[1:], a[1:, ::-1]):
        with pytest.raises(heddle.ArgumentError, match="argument 1 overlaps argument 0"):
            doubler(a[1:], target)
    assert_array_equal(a, random(5, 6))


def test_strided_overlap_needs_a_type_that_allows_it(heddle, steps):
    def choose(flat):
        return flat[:2000:2], flat[500:1500], flat[2000:]

    source = two_steps("memref<?xf32, strided<[?]>>")
    assert_steps_match(heddle.compile(source, device="cpu", may_overlap=True), choose)
    flat = random(3000)
    for arrays in (choose(flat), (flat[999::-1], flat[:1000], flat[2000:])):
        with pytest.raises(heddle.ArgumentError, match="argument 0 overlaps argument 1"):
            steps(*arrays)
    assert_array_equal(flat, random(3000))


def test_a_loop_in_order_carries_values_through_an_overlap(heddle):
    actual, expected = random(41), random(41)
    for index in range(40):
        expected[index + 1] = 2 * expected[index]
    source = """
    func.func @f(%a: memref<40xf32>, %b: memref<40xf32>) {
      affine.for %i = 0 to 40 {
        %x = affine.load %a[%i] : memref<40xf32>
        %y = arith.addf %x, %x : f32
        affine.store %y, %b[%i] : memref<40xf32>
      }
      return
    }"""
    heddle.compile(source, device="cpu", may_overlap=True)(actual[:-1], actual[1:])
    assert_array_equal(actual, expected)


def test_overlap_names_the_written_argument(heddle):
    source = """func.func @f(%a: memref<4xf32>, %b: memref<4xf32>, %c: memref<4xf32>) {
      linalg.add ins(%a, %b : memref<4xf32>, memref<4xf32>) outs(%c : memref<4xf32>)
      return
    }"""
    x = random(4)
    with pytest.raises(heddle.ArgumentError, match="argument 2 overlaps argument 0"):
        heddle.compile(source, device="cpu")(x, x, x)


def test_overlap_against_the_programs_promise_is_refused(heddle):
    x = random(9)
    with pytest.raises(heddle.Error, match="argument 2 overlaps argument 1"):
        heddle.compile(SAXPY, device="cpu", may_overlap=True)(2, x[:-1], x[1:])
    assert_array_equal(x, random(9))


@pytest.mark.parametrize("sizes", [(5, 900), (900, 5)], ids=str)
@pytest.mark.parametrize("source", [add(), double("memref<?xf32>")], ids=["tensor", "memref"])
def test_sizes_that_disagree_are_refused(heddle, source, sizes):
    with pytest.raises(heddle.Error, match=r"5.*900|900.*5"):
        heddle.compile(source, device="cpu")(*map(random, sizes))


@pytest.mark.parametrize(
    ("value", "got"),
    [
        (np.zeros(5), r"float64 of shape \(5,\)"),
        (np.zeros(5, np.int32), "int32"),
        (random(6), r"shape \(6,\)"),
        (random(5, 1), r"shape \(5, 1\)"),
        ([1.0] * 5, "a list"),
        (None, "a NoneType"),
        (np.ma.masked_less(random(5), 0), "a masked array"),
    ],
)
def test_wrong_arrays_are_named(heddle, adder, value, got):
    with pytest.raises(heddle.ArgumentError, match=f"argument 1 needs tensor<5xf32>, .*{got}"):
        adder(random(5), value)


@pytest.fixture(scope="module")
def adder(heddle):
    return heddle.compile(add(shape="5x"), device="cpu")


def test_wrong_count_shows_the_signature(heddle, adder):
    with pytest.raises(heddle.ArgumentError, match=r"@add takes \(tensor<5xf32>, .*got 1"):
        adder(random(5))


@pytest.mark.parametrize(
    ("type", "values"),
    [
        ("i8", [256, -129, 1.5, "1", None]),
        ("i1", [2, -1]),
        ("index", [2**64, np.float32(2)]),
        ("f16", [1e6, 10**400, "1", 1j, np.complex64(1j), random(2)]),
    ],
)
def test_scalars_that_do_not_fit_are_named(heddle, type, values):
    kernel = heddle.compile(identity(type), device="cpu")
    for value in values:
        with pytest.raises(heddle.ArgumentError, match=f"argument 0 needs {type}"):
            kernel(value)
