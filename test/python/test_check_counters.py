"""`heddle check`: the counts of sectors, bank conflicts and barriers."""

import pytest
from checking import WARP_SYNC, copy, launch, line_of, load, only, store


@pytest.mark.parametrize(
    ("index", "sectors", "needed"),
    # Two warps, whose threads each read 4 bytes.
    [("t", 8, 256), ("t + 1", 10, 256), ("t * 4", 32, 256), ("0", 2, 8)],
)
def test_sectors(check, index, sectors, needed):
    apply = f"%k = affine.apply affine_map<(t) -> ({index})>(%tx)"
    program = launch(apply, copy("%a[%k]"))
    (kernel,) = check.report(program)["kernels"]
    line = {line["line"]: line for line in kernel["lines"]}[line_of(program, "%v =")]
    assert (line["sectors_moved"], line["bytes_needed"]) == (sectors, needed)
    assert (kernel["sectors_moved"], kernel["bytes_needed"]) == (sectors + 8, needed + 256)


# A warp whose busiest bank holds n of its words takes n - 1 extra passes.
@pytest.mark.parametrize(("stride", "extra"), [(1, 0), (2, 1), (32, 31), (31, 0)])
def test_bank_conflicts(check, stride, extra):
    apply = f"%k = affine.apply affine_map<(t) -> (t * {stride})>(%tx)"
    (kernel,) = check.report(launch(apply, store("%tile[%k]")))["kernels"]
    assert (kernel["bank_conflicts"], kernel["sectors_moved"]) == (2 * extra, 0)


def test_one_word_read_by_all_is_no_bank_conflict(check):
    ops = [only("%first", store("%tile[%c0]")), "gpu.barrier", copy("%tile[%c0]")]
    assert check.report(launch(*ops))["kernels"][0]["bank_conflicts"] == 0


def test_barriers_count_for_each_block_and_warp_syncs_for_each_warp(check):
    program = launch("scf.for %i = %c0 to %c4 step %c1 {", "gpu.barrier", "}", WARP_SYNC, blocks=3)
    report = check.report(program)
    (kernel,) = report["kernels"]
    assert (report["launches"], kernel["grid"], kernel["block"]) == (1, [3, 1, 1], [64, 1, 1])
    assert (kernel["barriers"], kernel["warp_syncs"]) == (3 * 4, 3 * 2)
    lines = {line["line"]: line["barriers"] for line in kernel["lines"]}
    assert lines[line_of(program, "gpu.barrier")] == 3 * 4


def test_a_block_counts_each_of_its_sectors_once(check):
    program = launch(load("%a[%tx]"), load("%a[%partner]", "%w"), load("%b[%quad]", "%u"), blocks=2)
    (kernel,) = check.report(program)["kernels"]
    assert (kernel["block_sectors"], kernel["block_bytes"]) == (2 * (8 + 32), 2 * 2 * 256)
    assert kernel["sectors_moved"] == 2 * (2 * 8 + 32)
