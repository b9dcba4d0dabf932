"""Buffers in kernels: their bounds, spaces and alignment, and those that are made outside."""

import numpy as np
import pytest
from running import BLOCKS, THREADS, same

from scripts import tools

VALUES = np.arange(64, dtype=np.int32)
CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 63))


def program(body, space="#gpu.address_space<private>"):
    return f"""!a = memref<64xi32>
    !t = memref<64xi32, {space}>
    func.func @main(%a: !a) {{
      {CONSTANTS}
      {body}
      return
    }}"""


def assert_gives(run, text, expected):
    same(run(text, VALUES)["arg0"], expected)
    assert "results match" in tools.heddle("check", run.source).stdout


def reverse_through(buffer, type_, count="64"):
    """Reverses the first `count` elements of %a."""
    last = "%c63" if count == "64" else "%last"
    return f"""scf.forall (%j) in ({count}) {{
        %v = memref.load %a[%j] : !a
        memref.store %v, {buffer}[%j] : {type_}
      }} {THREADS}
      scf.forall (%j) in ({count}) {{
        %k = arith.subi {last}, %j : index
        %v = memref.load {buffer}[%k] : {type_}
        memref.store %v, %a[%j] : !a
      }} {THREADS}"""


@pytest.mark.parametrize(
    ("ops", "size"),
    [
        ("%n = arith.divui %i, %c2 : index", 20),
        ("%n = arith.maxsi %i, %c63 : index", 63),
        ("%m = arith.remsi %i, %c63 : index\n%n = arith.subi %c63, %m : index", 23),
        ("%m = affine.min affine_map<(i) -> (i, 9)>(%i)\n%n = arith.shli %m, %c2 : index", 36),
    ],
    ids=["divide", "maximum", "remainder", "shift"],
)
def test_size_is_bounded_through_arithmetic(run, ops, size):
    body = f"""scf.forall (%i) = (40) to (50) step (20) {{
      {ops}
      %last = arith.subi %n, %c1 : index
      %t = memref.alloc(%n) : memref<?xi32>
      {reverse_through("%t", "memref<?xi32>", "%n")}
    }} {BLOCKS}"""
    assert_gives(run, program(body), np.concatenate([VALUES[:size][::-1], VALUES[size:]]))


@pytest.mark.parametrize(
    ("make", "type_"),
    [
        (
            "%u = memref.alloc() : memref<8x8xi32, 3>\n"
            "%t = memref.collapse_shape %u [[0, 1]] : memref<8x8xi32, 3> into memref<64xi32, 3>",
            "memref<64xi32, 3>",
        ),
        ("%t = memref.alloc() : memref<64xi32, strided<[3]>>", "memref<64xi32, strided<[3]>>"),
        ("%t = memref.alloca() : memref<64xi32, strided<[3]>>", "memref<64xi32, strided<[3]>>"),
    ],
    ids=["numbered space", "strided", "strided on the stack"],
)
def test_other_kinds_of_buffer(run, make, type_):
    body = f"scf.forall (%i) in (1) {{\n{make}\n{reverse_through('%t', type_)}\n}} {BLOCKS}"
    assert_gives(run, program(body), VALUES[::-1])


def test_alignment_that_the_code_can_tell_is_kept(run):
    body = """scf.forall (%w) in (4) {
      %small = memref.alloc() : memref<3xi32>
      %t = memref.alloc() {alignment = 128} : memref<20xi32>
      %address = memref.extract_aligned_pointer_as_index %t : memref<20xi32> -> index
      %rest = affine.apply affine_map<(p) -> (p mod 128)>(%address)
      %v = arith.index_cast %rest : index to i32
      memref.store %v, %small[%c0] : memref<3xi32>
      memref.store %v, %a[%w] : !a
    } {mapping = [#gpu.warp<x>]}"""
    same(run(program(body), VALUES)["arg0"][:4], np.zeros(4, np.int32))


def twice(saved_at="%j"):
    """A loop that saves %a in %t on its first run, and takes it back reversed on its second."""
    return f"""scf.for %run = %c0 to %c2 step %c1 {{
      %first = arith.cmpi eq, %run, %c0 : index
      scf.forall (%j) in (64) {{
        scf.if %first {{
          %v = memref.load %a[%j] : !a
          %place = arith.index_cast %v : i32 to index
          memref.store %v, %t[{saved_at}] : !t
        }} else {{
          %k = arith.subi %c63, %j : index
          %v = memref.load %t[%k] : !t
          memref.store %v, %a[%j] : !a
        }}
      }} {THREADS}
    }}"""


def attributed(body, space="private"):
    return f"""gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
        threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {space}(%t : !t) {{
      {body}
      gpu.terminator
    }}"""


def hoisted(body):
    return f"%t = memref.alloc() : !t\nscf.forall (%b) in (1) {{\n{body}\n}} {BLOCKS}"


@pytest.mark.parametrize("place", [attributed, hoisted])
def test_private_buffer_carries_data_between_runs_of_a_loop(run, place):
    assert_gives(run, program(place(twice())), VALUES[::-1])


@pytest.mark.parametrize("place", [attributed, hoisted])
def test_private_buffer_that_may_be_scratch_or_shared_is_refused(run, place):
    assert "another iteration wrote" in run.refusal(program(place(twice("%place"))), VALUES)


SCRATCH = f"""scf.for %run = %c0 to %c2 step %c1 {{
  scf.forall (%j) in (64) {{
    %v = memref.load %a[%j] : !a
    memref.store %v, %t[%c0] : !t
    %w = memref.load %t[%c0] : !t
    %r = arith.addi %v, %w : i32
    memref.store %r, %a[%j] : !a
  }} {THREADS}
}}"""


@pytest.mark.parametrize("place", [attributed, hoisted, "%t = memref.alloc() : !t\n{}".format])
def test_private_scratch_in_a_repeated_loop(run, place):
    assert_gives(run, program(place(SCRATCH)), 4 * VALUES)


@pytest.mark.parametrize("space", ["private", "workgroup"])
def test_kernel_memory_cannot_carry_data_between_launches(run, space):
    text = program(f"%t = memref.alloc() : !t\n{twice()}", f"#gpu.address_space<{space}>")
    assert "its last launch" in run.refusal(text, VALUES)


@pytest.mark.parametrize("space", ["private", "workgroup"])
@pytest.mark.parametrize(
    "body",
    [reverse_through("%t", "!t"), twice()],
    ids=["sibling loops", "repeated loop"],
)
def test_attribution_carries_data_between_block_loops(run, body, space):
    text = program(attributed(body.replace(THREADS, BLOCKS), space), f"#gpu.address_space<{space}>")
    assert_gives(run, text, VALUES[::-1])


@pytest.mark.parametrize("space", ["private", "workgroup"])
@pytest.mark.parametrize("mapping", [BLOCKS, THREADS], ids=["blocks", "threads"])
def test_attribution_is_filled_before_the_loop(run, mapping, space):
    body = f"""memref.copy %table, %t : !a to !t
      scf.forall (%j) in (64) {{
        %k = arith.subi %c63, %j : index
        %v = memref.load %t[%k] : !t
        memref.store %v, %a[%j] : !a
      }} {mapping}"""
    table = "%table = memref.alloc() : !a\nmemref.copy %a, %table : !a to !a\n"
    text = program(table + attributed(body, space), f"#gpu.address_space<{space}>")
    assert_gives(run, text, VALUES[::-1])


def in_block(body):
    return program(f"scf.forall (%b) in (1) {{\n{body}\n}} {BLOCKS}")


def test_size_from_a_loop_that_never_runs_is_not_underrated(run):
    body = f"""%c64 = arith.constant 64 : index
      %r = scf.for %i = %c4 to %c2 step %c1 iter_args(%x = %c64) -> index {{
        %y = arith.addi %x, %c4 : index
        scf.yield %y : index
      }}
      %n = affine.min affine_map<(r) -> (r, 64)>(%r)
      %last = arith.subi %n, %c1 : index
      %t = memref.alloc(%n) : memref<?xi32>
      {reverse_through("%t", "memref<?xi32>", "%n")}"""
    assert_gives(run, in_block(body), VALUES[::-1])
    assert "static bound" in run.refusal(in_block(body.replace("(r, 64)", "(r)")), VALUES)


@pytest.mark.parametrize("alignment", [16, 64])
def test_access_that_states_its_alignment_gets_it(run, alignment):
    body = f"""%odd = memref.alloc() : memref<3xi32>
      %t = memref.alloc() {{alignment = 64}} : memref<64x32xi32>
      scf.forall (%j) in (64) {{
        %v = memref.load %a[%j] : !a
        memref.store %v, %t[%j, %c0] : memref<64x32xi32>
      }} {THREADS}
      scf.forall (%j) in (64) {{
        %k = arith.subi %c63, %j : index
        %v = memref.load %t[%k, %c0] {{alignment = {alignment}}} : memref<64x32xi32>
        memref.store %v, %a[%j] : !a
      }} {THREADS}
      %first = memref.load %a[%c0] : !a
      memref.store %first, %odd[%c0] : memref<3xi32>"""
    assert_gives(run, in_block(body), VALUES[::-1])


@pytest.mark.parametrize(
    "keep",
    [
        "affine.store %t, %table[] : memref<!a>",
        "func.call @keep(%t, %table) : (!a, memref<!a>) -> ()",
    ],
    ids=["affine.store", "call"],
)
def test_buffer_that_is_stored_is_refused(run, keep):
    body = f"%table = memref.alloca() : memref<!a>\n%t = memref.alloc() : !a\n{keep}"
    callee = """func.func private @keep(%t: !a, %table: memref<!a>) {
      memref.store %t, %table[] : memref<!a>
      return
    }"""
    assert "may outlive" in run.refusal(in_block(body) + callee, VALUES)


def test_buffer_whose_address_is_taken_keeps_its_bytes(run):
    large = "memref<8192xi32>"
    body = f"""%s = memref.alloc() : {large}
      %t = memref.alloc() : {large}
      scf.forall (%j) in (64) {{
        %v = memref.load %a[%j] : !a
        memref.store %v, %s[%j] : {large}
      }} {THREADS}
      %base = memref.extract_aligned_pointer_as_index %s : {large} -> index
      {reverse_through("%t", large)}
      {reverse_through("%t", large)}
      scf.forall (%j) in (64) {{
        %address = affine.apply affine_map<(p, j) -> (p + 4 * j)>(%base, %j)
        %bits = arith.index_cast %address : index to i64
        %pointer = llvm.inttoptr %bits : i64 to !llvm.ptr
        %v = llvm.load %pointer : !llvm.ptr -> i32
        memref.store %v, %a[%j] : !a
      }} {THREADS}"""
    same(run(in_block(body), VALUES)["arg0"], VALUES)


def test_while_loop_keeps_its_buffers_apart(run):
    body = """%r = scf.for %i = %c0 to %c2 step %c1 iter_args(%kept = %a) -> !a {
        %t = memref.alloc() : !a
        %w:2 = scf.while (%p = %kept, %q = %t) : (!a, !a) -> (!a, !a) {
          memref.copy %p, %q : !a to !a
          %no = arith.constant false
          scf.condition(%no) %p, %q : !a, !a
        } do {
        ^bb0(%p: !a, %q: !a):
          scf.yield %p, %q : !a, !a
        }
        scf.yield %w#0 : !a
      }
      %u = memref.alloc() : !a
    """
    assert_gives(run, in_block(body + reverse_through("%u", "!a")), VALUES[::-1])


def test_vector_of_bits_is_packed(run):
    body = f"""%bytes = memref.alloc() : memref<512xi8>
      %bits = memref.view %bytes[%c0][] : memref<512xi8> to memref<64xvector<8xi1>>
      scf.forall (%j) in (64) {{
        %v = memref.load %a[%j] : !a
        %byte = arith.trunci %v : i32 to i8
        %one = vector.broadcast %byte : i8 to vector<1xi8>
        %eight = vector.bitcast %one : vector<1xi8> to vector<8xi1>
        memref.store %eight, %bits[%j] : memref<64xvector<8xi1>>
      }} {THREADS}
      scf.forall (%j) in (8) {{
        %k = affine.apply affine_map<(j) -> (8 * j)>(%j)
        %byte = memref.load %bytes[%k] : memref<512xi8>
        %v = arith.extui %byte : i8 to i32
        memref.store %v, %a[%j] : !a
      }} {THREADS}"""
    assert_gives(run, in_block(body), np.concatenate([VALUES[::8], VALUES[8:]]))


def test_buffer_of_unranked_buffers_has_room(run):
    table = "memref<?xmemref<*xi32>>"
    body = f"""%n = arith.addi %c63, %c1 : index
      %t = memref.alloc(%n) : {table}
      %any = memref.cast %a : !a to memref<*xi32>
      scf.forall (%j) in (64) {{
        memref.store %any, %t[%j] : {table}
      }} {THREADS}
      scf.forall (%j) in (64) {{
        %k = arith.subi %c63, %j : index
        %found = memref.load %t[%k] : {table}
        %rank = memref.rank %found : memref<*xi32>
        %v = arith.index_cast %rank : index to i32
        memref.store %v, %a[%j] : !a
      }} {THREADS}"""
    assert_gives(run, in_block(body), np.ones_like(VALUES))


def test_window_with_static_strides_overlaps_itself(run):
    window = "memref<?x?xi32, strided<[2, 1]>>"
    callee = f"""func.func private @shift(%w: {window}, %a: !a {{llvm.noalias}}) {{
      {CONSTANTS}
      scf.forall (%b) in (1) {{
        scf.forall (%j) in (64) {{
          %v = memref.load %a[%j] : !a
          memref.store %v, %w[%j, %c0] : {window}
        }} {THREADS}
        scf.forall (%j) in (62) {{
          %v = memref.load %w[%j, %c2] : {window}
          memref.store %v, %a[%j] : !a
        }} {THREADS}
      }} {BLOCKS}
      return
    }}"""
    body = f"""%flat = memref.alloc() : memref<256xi32>
      %n = arith.addi %c63, %c1 : index
      %w = memref.reinterpret_cast %flat to offset: [0], sizes: [%n, %c4], strides: [2, 1]
          : memref<256xi32> to {window}
      func.call @shift(%w, %a) : ({window}, !a) -> ()"""
    assert_gives(run, program(body) + callee, np.concatenate([VALUES[1:63], VALUES[62:]]))


def test_compare_and_swap_on_a_threads_own_buffer(run):
    body = f"""scf.forall (%j) in (64) {{
      %t = memref.alloca() : memref<4xi32>
      %three = arith.constant 3 : i32
      linalg.fill ins(%three : i32) outs(%t : memref<4xi32>)
      %v = memref.load %a[%j] : !a
      %k = arith.remui %j, %c4 : index
      memref.atomic_rmw muli %v, %t[%k] : (i32, memref<4xi32>) -> i32
      %r = memref.load %t[%c1] : memref<4xi32>
      memref.store %r, %a[%j] : !a
    }} {THREADS}"""
    assert_gives(run, program(body), np.where(VALUES % 4 == 1, 3 * VALUES, 3))
    tools.heddle("compile", run.source, "--emit=cubin", "-o", run.folder / "kernel.cubin")


def test_buffers_used_in_turn_under_one_condition_share_bytes(run):
    large = "memref<15000xi32>"
    buffers = [f"%t{index}" for index in range(3)]
    make = "\n".join(f"{buffer} = memref.alloc() : {large}" for buffer in buffers)
    use = "\n".join(reverse_through(buffer, large) for buffer in buffers)
    body = f"{make}\n%first = arith.cmpi eq, %b, %c0 : index\nscf.if %first {{\n{use}\n}}"
    assert_gives(run, program(f"scf.forall (%b) in (2) {{\n{body}\n}} {BLOCKS}"), VALUES[::-1])
