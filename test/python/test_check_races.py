"""`heddle check`: each race beside its clean counterpart, and who is blamed for it."""

import re

import pytest
from checking import ATOMIC, VECTOR, copy, function, launch, line_of, load, named, only, store

from scripts import tools

VIEW = "memref<64xi32, strided<[1], offset: ?>>"
SLICE = "memref<4xi32, strided<[1], offset: ?>>"


# Each is an access of every thread, where `AT` is first one place and then another.
@pytest.mark.parametrize(
    ("ops", "racy", "clean"),
    named(
        equal_values=([store("%a[AT]")], "%c0", "%tx"),
        read_after_write=([store("%a[%tx]"), copy("%a[AT]")], "%reversed", "%tx"),
        write_after_read=([copy("%a[AT]"), store("%a[%tx]")], "%reversed", "%tx"),
        lanes_of_a_warp=([store("%tile[%tx]"), copy("%tile[AT]")], "%partner", "%tx"),
        subview=(
            [
                f"%s = memref.subview %a[AT] [64] [1] : !row to {VIEW}",
                store("%a[%tx]"),
                f"memref.store %seven, %s[%tx] : {VIEW}",
            ],
            "%c63",
            "%c64",
        ),
        vector=([VECTOR, "vector.store %x, %a[AT] : !row, vector<4xi32>"], "%tx", "%quad"),
        transfer=(
            [VECTOR, "vector.transfer_write %x, %a[AT] : vector<4xi32>, !row"],
            "%tx",
            "%quad",
        ),
        masked=(
            [
                VECTOR,
                "%m = vector.create_mask AT : vector<4xi1>",
                "vector.maskedstore %a[%tx], %m, %x : !row, vector<4xi1>, vector<4xi32>",
            ],
            "%c2",
            "%c1",
        ),
        scatter=(
            [
                VECTOR,
                "%m = vector.constant_mask [4] : vector<4xi1>",
                "%i = arith.constant dense<[3, 2, 1, 0]> : vector<4xi32>",
                "vector.scatter %a[AT] [%i], %m, %x",
                ": !row, vector<4xi32>, vector<4xi1>, vector<4xi32>",
            ],
            "%tx",
            "%quad",
        ),
        copy=(
            [
                f"%from = memref.subview %b[%quad] [4] [1] : !row to {SLICE}",
                f"%to = memref.subview %a[AT] [4] [1] : !row to {SLICE}",
                f"memref.copy %from, %to : {SLICE} to {SLICE}",
            ],
            "%tx",
            "%quad",
        ),
        linalg=(
            [
                f"%to = memref.subview %a[AT] [4] [1] : !row to {SLICE}",
                f"linalg.fill ins(%seven : i32) outs(%to : {SLICE})",
            ],
            "%tx",
            "%quad",
        ),
        atomic_and_load=([ATOMIC, copy("%a[AT]")], "%c0", "%c1"),
    ),
)
def test_races(check, ops, racy, clean):
    assert check.kinds(launch(*ops).replace("AT", racy)) == {"race"}
    assert check.kinds(launch(*ops).replace("AT", clean)) == set()


@pytest.mark.parametrize(("index", "kinds"), [(1, {"race"}), (2, set())])
def test_races_are_by_the_byte(check, index, kinds):
    space = "#gpu.address_space<workgroup>"
    program = launch(
        f"%halves = memref.view %tile[%c0][] : !tile to memref<4xi16, {space}>",
        "%half = arith.constant 1 : i16",
        "%byte = arith.constant 1 : i8",
        only("%first", f"memref.store %half, %halves[%c0] : memref<4xi16, {space}>"),
        only("%last", store(f"%tile[%c{index}]", "%byte")),
    )
    assert check.kinds(program.replace("2048xi32", "8xi8")) == kinds


@pytest.mark.parametrize("place", ["%a", "%tile"])
@pytest.mark.parametrize(("writer", "reader"), [("%first", "%last"), ("%last", "%first")])
def test_race_is_found_whichever_thread_runs_first(check, place, writer, reader):
    """In the tile, the read may also come before any write: it is still only a race."""
    ops = [only(writer, store(f"{place}[%c0]")), only(reader, copy(f"{place}[%c0]"))]
    assert check.kinds(launch(*ops)) == {"race"}
    assert check.kinds(launch(ops[0], "gpu.barrier", ops[1])) == set()


def test_write_races_with_another_threads_read_behind_its_own(check):
    for writer in ("%first", "%last"):
        assert check.kinds(launch(copy("%a[%c0]"), only(writer, store("%a[%c0]")))) == {"race"}


def test_barriers_do_not_order_blocks(check):
    def program(read, place="%a"):
        ops = [only("%first", store(f"{place}[%bx]")), "gpu.barrier"]
        ops += ["%other = arith.xori %bx, %c1 : index"]
        return launch(*ops, only("%last", copy(f"{place}[{read}]", "%b[%bx]")), blocks=2)

    assert check.kinds(program("%other")) == {"race"}
    assert check.kinds(program("%bx")) == set()
    # Each block has a tile of its own.
    assert check.kinds(program("%other", "%tile")) == {"uninitialized"}


def test_atomics_do_not_race(check):
    assert check.kinds(launch(ATOMIC, blocks=3)) == set()


@pytest.mark.parametrize(
    ("distance", "mask", "kinds"),
    named(
        whole_warp=(31, "%all", set()),
        across_warps=(32, "%all", {"race"}),
        within_halves=(15, "%halves", set()),
        across_halves=(16, "%halves", {"race"}),
    ),
)
def test_warp_sync_orders_the_lanes_of_its_mask(check, distance, mask, kinds):
    program = launch(
        "%start = affine.apply affine_map<(t) -> (t mod 32 - t mod 16)>(%tx)",
        "%shift = arith.index_cast %start : index to i32",
        "%low = arith.constant 65535 : i32",
        "%halves = arith.shli %low, %shift : i32",
        f"%distance = arith.constant {distance} : index",
        "%k = arith.xori %tx, %distance : index",
        store("%tile[%tx]"),
        f"nvvm.bar.warp.sync {mask} : i32",
        copy("%tile[%k]"),
    )
    assert check.kinds(program) == kinds


def test_race_diagnostic(check):
    write, read = store("%a[%c4]"), load("%a[%c4]")
    program = launch(only("%first", write), only("%last", copy("%a[%c4]")))
    text = check.start(program, status=1).stderr
    (error,) = re.findall(r"program\.mlir:(\d+):\d+: error: race: (.*)", text)
    note = re.search(r"program\.mlir:(\d+):\d+: note: (.*)", text).groups()
    assert {int(error[0]), int(note[0])} == {line_of(program, write), line_of(program, read)}
    assert "argument 0" in error[1] and "[4]" in error[1] and "block (0, 0, 0)" in error[1]
    assert all(f"thread ({x}, 0, 0)" in error[1] + note[1] for x in (0, 63))


@pytest.mark.parametrize("mapping", ["#gpu.thread<x>", "#gpu.block<x>", "#gpu.warp<x>"])
def test_loop_that_is_not_parallel_is_blamed(check, mapping):
    loop = f"scf.forall (%i) in (8) {{\n{store('%a[%c0]')}\n}} {{mapping = [{mapping}]}}"
    (finding,) = check.report(function(loop))["findings"]
    assert finding["kind"] == "race" and "not parallel" in finding["message"]


def test_loop_is_blamed_even_if_one_thread_runs_both_iterations(check):
    loop = f"""scf.forall (%i) in (2048) {{
      %k = affine.apply affine_map<(i) -> (i mod 1024)>(%i)
      {store("%a[%k]")}
    }} {{mapping = [#gpu.thread<x>]}}"""
    (finding,) = check.report(function(loop).replace("256x", "1024x"))["findings"]
    assert "not parallel" in finding["message"]


def test_race_of_a_launch_does_not_blame_a_loop(check):
    (finding,) = check.report(launch(store("%a[%c0]")))["findings"]
    assert "not parallel" not in finding["message"]


def test_outlined_kernel(check):
    for place, kinds in [("%reversed", {"race"}), ("%tx", set())]:
        program = launch(store("%tile[%tx]"), copy(f"%tile[{place}]"))
        outlined = tools.run(tools.MLIR_OPT, "--gpu-kernel-outlining", stdin=program).stdout
        assert "gpu.launch_func" in outlined
        assert check.kinds(outlined) == kinds
