"""`heddle check`: divergence, bounds, unwritten memory, and what it cannot follow."""

import re

import pytest
from checking import ATOMIC, VECTOR, WARP_SYNC, copy, launch, line_of, named, only, store


@pytest.mark.parametrize(
    ("op", "limit", "kinds"),
    named(
        barrier_in_one_warp=("gpu.barrier", 32, {"divergent-barrier"}),
        barrier_in_all=("gpu.barrier", 64, set()),
        barrier_in_none=("gpu.barrier", 0, set()),
        two_barriers=("gpu.barrier\n} else {\ngpu.barrier", 32, {"divergent-barrier"}),
        warp_sync_in_some_lanes=(WARP_SYNC, 4, {"divergent-barrier"}),
        warp_sync_in_one_warp=(WARP_SYNC, 32, set()),
        warp_sync_against_barrier=(WARP_SYNC + "\n} else {\ngpu.barrier", 4, {"divergent-barrier"}),
        shuffle_in_some_lanes=(
            "%w = arith.constant 32 : i32\n%s, %ok = gpu.shuffle xor %seven, %seven, %w : i32\n"
            + store("%a[%tx]", "%s"),
            4,
            {"divergent-barrier"},
        ),
    ),
)
def test_divergence(check, op, limit, kinds):
    program = launch(f"%in = arith.cmpi ult, %tx, %c{limit} : index", only("%in", op))
    assert check.kinds(program) == kinds


def test_partial_warp_is_not_divergent(check):
    ops = [store("%tile[%tx]"), WARP_SYNC, copy("%tile[%partner]")]
    assert check.kinds(launch(*ops, threads=40)) == set()


@pytest.mark.parametrize(
    ("ops", "outside", "inside"),
    named(
        store=([store("%a[%k]")], 256, 255),
        negative=([copy("%a[%k]")], -1, 0),
        far=([store("%a[%k]")], 2**40, 0),
        workgroup=([store("%tile[%k]")], 2048, 2047),
        vector=([VECTOR, "vector.store %x, %a[%k] : !row, vector<4xi32>"], 253, 252),
        atomic=([ATOMIC.replace("%c0", "%k")], 256, 255),
        private=(["%t = memref.alloca() : !row", store("%t[%k]")], 256, 255),
        into_the_next_row=(
            [
                "%s = memref.expand_shape %a [[0, 1]] output_shape [16, 16]",
                ": !row into memref<16x16xi32>",
                "memref.store %seven, %s[%c0, %k] : memref<16x16xi32>",
            ],
            16,
            15,
        ),
    ),
)
def test_bounds(check, ops, outside, inside):
    for index, kinds in [(outside, {"out-of-bounds"}), (inside, set())]:
        offset = f"%o = arith.constant {index} : index\n%k = arith.addi %tx, %o : index"
        assert check.kinds(launch(offset, *ops, threads=1)) == kinds


def test_transfer_may_overhang(check):
    ops = ["%k = arith.constant 254 : index", VECTOR]
    ops += ["vector.transfer_write %x, %a[%k] : vector<4xi32>, !row"]
    assert check.kinds(launch(*ops, threads=1)) == set()


@pytest.mark.parametrize("op", ["alloc", "alloca"])
def test_allocation_in_a_kernel_is_each_threads(check, op):
    start = [f"%t = memref.{op}() : !row"]
    assert check.kinds(launch(*start, store("%t[%c0]"), copy("%t[%c0]"))) == set()
    shared = [store("%t[%tx]"), "gpu.barrier", copy("%t[%reversed]")]
    assert check.kinds(launch(*start, *shared)) == {"uninitialized"}


def test_repeats_are_folded_into_a_count(check):
    program = launch(copy("%tile[%tx]"))
    (finding,) = check.report(program)["findings"]
    assert (finding["kind"], finding["count"]) == ("uninitialized", 64)
    assert (finding["file"], finding["line"]) == (str(check.source), line_of(program, "%v ="))


@pytest.mark.parametrize(
    ("ops", "name"),
    named(
        assembly=(['llvm.inline_asm has_side_effects "", "" : () -> ()'], "llvm.inline_asm"),
        pointer=(
            [
                "%i = memref.extract_aligned_pointer_as_index %a : !row -> index",
                "%w = arith.index_cast %i : index to i64",
                "%p = llvm.inttoptr %w : i64 to !llvm.ptr",
                "llvm.store %seven, %p : i32, !llvm.ptr",
            ],
            "llvm.store",
        ),
    ),
)
def test_op_that_cannot_be_followed_is_named(check, ops, name):
    assert re.search(f"error: .*{name}", check.start(launch(*ops), status=2).stderr)


@pytest.mark.parametrize("body", [store("%tile[%tx]"), "gpu.barrier"], ids=["store", "barrier"])
def test_timeout(check, body):
    loop = "scf.while : () -> () {\n%yes = arith.cmpi ult, %tx, %c64 : index\n"
    loop += f"scf.condition(%yes)\n}} do {{\n{body}\nscf.yield\n}}"
    assert check.kinds(launch(loop), "--timeout=1") == {"timeout"}
