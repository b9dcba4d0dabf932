"""`heddle check`: each finding beside its clean counterpart, and the counters."""

import json
import re

import numpy as np
import pytest

from scripts import tools

TYPES = """!row = memref<256xi32>
!tile = memref<2048xi32, #gpu.address_space<workgroup>>
"""
CONSTANTS = "\n".join(f"  %c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 32, 63, 64))


def function(body):
    return f"""{TYPES}func.func @main(%a: !row, %b: !row) {{
{CONSTANTS}
  %seven = arith.constant 7 : i32
  {body}
  return
}}"""


def launch(*ops, blocks=1, threads=64):
    """A hand-written kernel, with one op on each line."""
    body = "\n    ".join(ops)
    return function(f"""%blocks = arith.constant {blocks} : index
  %threads = arith.constant {threads} : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1)
             workgroup(%tile : !tile) {{
    %reversed = arith.subi %c63, %tx : index
    %partner = arith.xori %tx, %c1 : index
    %quad = arith.muli %tx, %c4 : index
    %first = arith.cmpi eq, %tx, %c0 : index
    %last = arith.cmpi eq, %tx, %c63 : index
    %all = arith.constant -1 : i32
    {body}
    gpu.terminator
  }}""")


def store(place, value="%seven"):
    return f"memref.store {value}, {place} : {'!tile' if 'tile' in place else '!row'}"


def load(place, name="%v"):
    return f"{name} = memref.load {place} : {'!tile' if 'tile' in place else '!row'}"


def copy(source, target="%b[%tx]"):
    return f"{load(source)}\n    {store(target, '%v')}"


def only(condition, ops):
    return f"scf.if {condition} {{\n    {ops}\n    }}"


def line_of(program, text):
    return program[: program.index(text)].count("\n") + 1


class Checker:
    def __init__(self, folder):
        self.source, self.original = folder / "program.mlir", folder / "original.mlir"

    def start(self, program, *flags, reference=None, status=None):
        self.source.write_text(program)
        if reference:
            self.original.write_text(reference)
            flags += ("--reference", self.original)
        return tools.heddle("check", self.source, *flags, status=status, timeout=120)

    def report(self, program, *flags, reference=None):
        result = self.start(program, "--json", *flags, reference=reference)
        assert result.returncode in (0, 1), result.stderr
        report = json.loads(result.stdout)
        assert result.returncode == bool(report["findings"])
        return report

    def kinds(self, program, *flags, reference=None):
        findings = self.report(program, *flags, reference=reference)["findings"]
        return {finding["kind"] for finding in findings}


@pytest.fixture
def check(tmp_path):
    return Checker(tmp_path)


def named(**cases):
    return [pytest.param(*case, id=name) for name, case in cases.items()]


def lit_functions():
    """The public functions of the lit tests, with the `inputs` line above each."""
    pattern = re.compile(r"^(?:// inputs: (.*)\n)?func\.func @(\w+)", re.MULTILINE)
    folder = tools.ROOT / "test"
    return [
        pytest.param(path, name, inputs.split(), id=f"{path.stem}/{name}")
        for path in [*sorted(folder.glob("Mapping/*.mlir")), folder / "Transform/options.mlir"]
        for inputs, name in pattern.findall(path.read_text())
    ]


@pytest.mark.parametrize(("path", "name", "inputs"), lit_functions())
def test_what_lit_inspects_also_runs(path, name, inputs):
    # These two switch off a barrier or a guard that they need.
    races = name in ("hazard_left_to_the_user", "unguarded")
    flags = ["--entry", name, "--no-specialize", *tools.input_flags(*inputs)]
    result = tools.heddle("check", path, *flags, status=int(races))
    assert ("error: race" in result.stderr) == races


VECTOR = "%x = vector.broadcast %seven : i32 to vector<4xi32>"
VIEW = "memref<64xi32, strided<[1], offset: ?>>"
SLICE = "memref<4xi32, strided<[1], offset: ?>>"
ATOMIC = "memref.atomic_rmw addi %seven, %a[%c0] : (i32, !row) -> i32"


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


WARP_SYNC = "nvvm.bar.warp.sync %all : i32"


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


def test_race_diagnostic(check):
    write, read = store("%a[%c4]"), load("%a[%c4]")
    program = launch(only("%first", write), only("%last", copy("%a[%c4]")))
    text = check.start(program, status=1).stderr
    (error,) = re.findall(r"program\.mlir:(\d+):\d+: error: race: (.*)", text)
    note = re.search(r"program\.mlir:(\d+):\d+: note: (.*)", text).groups()
    assert {int(error[0]), int(note[0])} == {line_of(program, write), line_of(program, read)}
    assert "argument 0" in error[1] and "[4]" in error[1] and "block (0, 0, 0)" in error[1]
    assert all(f"thread ({x}, 0, 0)" in error[1] + note[1] for x in (0, 63))


def test_repeats_are_folded_into_a_count(check):
    program = launch(copy("%tile[%tx]"))
    (finding,) = check.report(program)["findings"]
    assert (finding["kind"], finding["count"]) == ("uninitialized", 64)
    assert (finding["file"], finding["line"]) == (str(check.source), line_of(program, "%v ="))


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


def writes(value, element):
    return f"""func.func @main(%a: memref<2xf32>, %b: memref<3x4x{element}>) {{
      %v = arith.constant {value} : {element}
      affine.store %v, %b[2, 1] : memref<3x4x{element}>
      return
    }}"""


def test_mismatch_gives_the_output_the_index_and_both_values(check):
    report = check.report(writes(2**60 + 1, "i64"), "--rtol=1", reference=writes(2**60, "i64"))
    (finding,) = report["findings"]
    assert finding["kind"] == "mismatch"
    for part in ("argument 1", "[2, 1]", str(2**60 + 1), str(2**60)):
        assert part in finding["message"]


@pytest.mark.parametrize(
    ("value", "expected", "flags", "differs"),
    [
        ("100.00001", "100.0", [], False),
        ("100.00001", "100.0", ["--rtol=0", "--atol=0"], True),
        ("101.0", "100.0", [], True),
        ("101.0", "100.0", ["--rtol=0.02"], False),
        ("101.0", "100.0", ["--rtol=0", "--atol=2"], False),
        ("101.0", "100.0", ["--rtol=0", "--atol=0.5"], True),
        ("0x7FC00000", "100.0", ["--rtol=1"], True),
        ("0x7FC00000", "0x7FC00000", [], False),
        ("100.0", "0x7F800000", [], True),
    ],
)
def test_tolerance(check, value, expected, flags, differs):
    kinds = check.kinds(writes(value, "f32"), *flags, reference=writes(expected, "f32"))
    assert kinds == ({"mismatch"} if differs else set())


def test_order_of_atomics_is_noted_and_no_mismatch(check):
    def tickets(place):
        return function(f"""scf.forall (%i) in (64) {{
          %reversed = arith.subi %c63, %i : index
          %ticket = {ATOMIC}
          {store(f"%b[{place}]", "%ticket")}
        }} {{mapping = [#gpu.thread<x>]}}""")

    report = check.report(tickets("%i"), reference=tickets("%reversed"))
    assert report["findings"] == []
    assert any("order of atomics" in note for note in report["notes"])


def test_atomics_do_not_excuse_a_wrong_sum(check):
    assert check.kinds(launch(ATOMIC), reference=launch(ATOMIC, threads=63)) == {"mismatch"}


def test_reference_accumulates_in_f64(check, tmp_path):
    """Added in order, f16 ones stall at 2048. A reference that did so would blame this."""
    program = """func.func @main(%a: memref<4096xf16>) -> f16 {
      %zero = arith.constant 0.0 : f16
      %sum = affine.for %i = 0 to 4096 iter_args(%acc = %zero) -> f16 {
        %v = affine.load %a[%i] : memref<4096xf16>
        %next = arith.addf %acc, %v : f16
        affine.yield %next : f16
      }
      return %sum : f16
    }"""
    exact = (
        "func.func @main(%a: memref<4096xf16>) -> f16 {\n"
        "%sum = arith.constant 4096.0 : f16\nreturn %sum : f16 }"
    )
    np.save(tmp_path / "ones.npy", np.ones(4096, np.float16))
    assert check.kinds(exact, "-i", tmp_path / "ones.npy", reference=program) == set()
    stalled = exact.replace("4096.0", "2048.0")
    assert check.kinds(stalled, "-i", tmp_path / "ones.npy", reference=program) == {"mismatch"}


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


@pytest.mark.parametrize("body", ["", "gpu.barrier"], ids=["idle", "barrier"])
def test_timeout(check, body):
    loop = "scf.while : () -> () {\n%yes = arith.cmpi ult, %tx, %c64 : index\n"
    loop += f"scf.condition(%yes)\n}} do {{\n{body}\nscf.yield\n}}"
    assert check.kinds(launch(loop), "--timeout=1") == {"timeout"}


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


def test_outlined_kernel(check):
    for place, kinds in [("%reversed", {"race"}), ("%tx", set())]:
        program = launch(store("%tile[%tx]"), copy(f"%tile[{place}]"))
        outlined = tools.run(tools.MLIR_OPT, "--gpu-kernel-outlining", stdin=program).stdout
        assert "gpu.launch_func" in outlined
        assert check.kinds(outlined) == kinds
