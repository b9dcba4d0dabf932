"""The stated limits on sources, nesting and inputs, under caps on memory and CPU time."""

import os

import numpy as np
import pytest
from refusing import MIB, SANITIZED, capped, files_in, message_of, peak_bytes
from running import DOUBLE, GLOBAL, floats, same

MAX_SOURCE, MAX_DEPTH = 4096 * MIB, 200


@pytest.fixture
def large(tmp_path):
    """A folder that pytest does not keep, since its files are large."""
    yield tmp_path
    for path in tmp_path.glob("*.*"):
        path.unlink()


def assert_doubles(source, **caps):
    array = source.with_name("a.npy")
    np.save(array, floats(9))
    capped(
        "run", source, "--device=cpu", "-i", array, "--output-dir", source.parent, status=0, **caps
    )
    same(np.load(source.with_name("arg0.npy")), 2 * floats(9))


def test_largest_source(large):
    # The parser skips zeros, so most of the file need not be on the disk.
    with (large / "large.mlir").open("wb") as file:
        # Brackets in comments are no nesting.
        file.write((b"// " + b"({[<" * 255 + b"\n") * 1024)
        file.seek(MAX_SOURCE - MIB)
        file.write(DOUBLE.rjust(MIB - 1).encode())
        assert file.tell() == MAX_SOURCE - 1
    assert_doubles(large / "large.mlir", memory=MAX_SOURCE + 2048 * MIB)


@pytest.mark.skipif(SANITIZED, reason="ASan holds on to freed memory")
@pytest.mark.parametrize("kind", ["resource", "dense"])
def test_large_constants_take_at_most_three_times_their_source(run, large, kind):
    values = floats(40 * MIB)
    type, digits = f"tensor<{values.size}xf32>", values.tobytes().hex()
    constant = "dense_resource<w>" if kind == "resource" else f'dense<"0x{digits}">'
    blob = f'{{-# dialect_resources: {{builtin: {{w: "0x04000000{digits}"}}}} #-}}'
    run.source.write_text(f"""func.func @main(%i: index) -> f32 {{
      %w = arith.constant {constant} : {type}
      %v = tensor.extract %w[%i] : {type}
      return %v : f32
    }}{blob if kind == "resource" else ""}""")
    flags = ["--device=cpu", "-i", values.size - 3, "--output-dir", run.out]
    peak = peak_bytes("run", run.source, *flags)
    same(np.load(run.out / "result0.npy"), values[-3])
    assert peak <= 3 * run.source.stat().st_size


@pytest.mark.parametrize("size", [MAX_SOURCE + 1, 2**36])
@pytest.mark.parametrize("flag", [None, "--schedule"])
def test_larger_source_is_refused(run, large, size, flag):
    run.source.write_text(DOUBLE)
    (large / "large.mlir").write_text(DOUBLE)
    os.truncate(large / "large.mlir", size)
    message = message_of(capped("map", *([run.source, flag] if flag else []), large / "large.mlir"))
    assert "large.mlir" in message and "4 GiB" in message


def regions(depth):
    """The loop is one level, and the function is none."""
    opening, closing = "scf.if %more {\n" * (depth - 1), "}\n" * (depth - 1)
    return f"""func.func @main(%a: memref<9xf32>) {{
      %c99 = arith.constant 99 : index
      scf.forall (%i) in (9) {{
        %more = arith.cmpi ult, %i, %c99 : index
        {opening}
        %v = memref.load %a[%i] : memref<9xf32>
        %r = arith.addf %v, %v : f32
        memref.store %r, %a[%i] : memref<9xf32>
        {closing}
      }} {GLOBAL}
      return
    }}"""


def types(depth):
    return f"!deep = {'tuple<' * depth}f32{'>' * depth}\n{DOUBLE}"


def arrays(depth):
    return f"#deep = {'[' * depth}1{']' * depth}\n{DOUBLE}"


def dictionaries(depth):
    return f"#deep = {'{a = ' * depth}1{'}' * depth}\n{DOUBLE}"


def affine_expressions(depth):
    return f"#deep = affine_map<(i) -> ({'(' * depth}i{' + 1)' * depth})>\n{DOUBLE}"


NESTINGS = [regions, types, arrays, dictionaries, affine_expressions]


@pytest.mark.parametrize("nest", NESTINGS)
def test_deepest_nesting(run, nest):
    run.source.write_text(nest(MAX_DEPTH))
    assert_doubles(run.source)


@pytest.mark.parametrize("command", ["map", "compile", "check", "explain"])
def test_every_command_takes_the_deepest_regions(run, command):
    run.source.write_text(regions(MAX_DEPTH))
    result = capped(command, run.source, status=0)
    assert result.stdout and not result.stderr


def test_the_innermost_region_may_be_a_loop(run):
    store = "memref.store %r, %a[%i] : memref<9xf32>"
    loop = f"scf.forall (%j) in (1) {{ {store} }}"
    run.source.write_text(regions(MAX_DEPTH - 1).replace(store, loop))
    assert_doubles(run.source)


def negations(depth):
    return f"#deep = affine_map<(i) -> ({'- ' * depth}i)>\n{DOUBLE}"


@pytest.mark.parametrize(
    ("nest", "depth"),
    [(regions, MAX_DEPTH + 1), *((nest, 100_000) for nest in [*NESTINGS, negations])],
)
def test_deeper_nesting_is_refused(run, nest, depth):
    run.source.write_text(nest(depth))
    assert "deep" in message_of(capped("map", run.source)).replace(str(run.folder), "")


def test_brackets_in_a_string_are_no_nesting(run):
    run.source.write_text(f'#text = "\\"{"({[<" * 300}"\n{DOUBLE}')
    assert_doubles(run.source)


# These sizes are past any machine's memory, so they need no cap to fail.
@pytest.mark.parametrize("command", ["run", "check", "bench"])
def test_input_larger_than_any_memory(run, command):
    run.source.write_text(DOUBLE)
    assert "memory" in message_of(capped(command, run.source, "-i", f"{2**46}xf32"))


def test_buffer_larger_than_any_memory(run):
    buffer = f"memref<{2**46}xf32>"
    run.source.write_text(f"""func.func @main() -> {buffer} {{
      %b = memref.alloc() : {buffer}
      return %b : {buffer}
    }}""")
    assert "out of memory" in message_of(capped("run", run.source, "--device=cpu"))


@pytest.mark.skipif(SANITIZED, reason="ASan cannot run under a cap on address space")
@pytest.mark.parametrize("size", [1200 * MIB, 4096 * MIB], ids=["fits once", "does not fit"])
def test_npy_larger_than_the_cap(run, large, size):
    run(DOUBLE, floats(4))
    before = files_in(run.out)
    np.lib.format.open_memmap(large / "large.npy", "w+", np.float32, (size // 4,))
    flags = ["--device=cpu", "-i", large / "large.npy", "--output-dir", run.out]
    assert "memory" in message_of(capped("run", run.source, *flags)).replace(str(large), "")
    assert files_in(run.out) == before
