"""A command writes all of its files or none, and a failure destroys no earlier output."""

import os

import pytest
from refusing import capped, files_in, message_of
from running import DOUBLE

from scripts import tools

# The first output fits in FREE_BYTES, and the second does not.
TWO_OUTPUTS = "func.func @main(%a: memref<4xf32>, %b: memref<4096xf32>) { return }"
FREE_BYTES = 256


@pytest.fixture(params=[False, True], ids=["fresh", "earlier output"])
def prepare(request, run):
    """Writes the source, and perhaps earlier outputs; gives the output folder's contents."""

    def write(program, *names):
        run.source.write_text(program)
        run.out.mkdir(exist_ok=True)
        for name in names if request.param else ():
            (run.out / name).write_text("earlier")
        return files_in(run.out)

    return write


@pytest.mark.parametrize("flags", ["map -o", "compile -o", "compile --emit=object -o"])
def test_full_disk(run, prepare, flags):
    before = prepare(DOUBLE, "kernel.o", "kernel.h")
    command = [*flags.split(), run.out / "kernel.o", run.source, "-i", "4xf32"]
    assert "kernel." in message_of(capped(*command, file_bytes=FREE_BYTES))
    assert files_in(run.out) == before


@pytest.mark.parametrize("flags", ["compile --emit=cubin -o", "explain --html"])
def test_full_disk_under_ptxas(run, prepare, flags, monkeypatch):
    before = prepare(DOUBLE, "kernel")
    monkeypatch.setenv("TMPDIR", str(run.out))
    command = [*flags.split(), run.out / "kernel", run.source, "-i", "4xf32"]
    assert "File too large" in message_of(capped(*command, file_bytes=FREE_BYTES))
    assert files_in(run.out) == before


def test_disk_fills_at_the_second_array(run, prepare):
    before = prepare(TWO_OUTPUTS, "arg0.npy", "arg1.npy")
    command = ["run", run.source, "--device=cpu", "--output-dir", run.out]
    assert "arg1.npy" in message_of(capped(*command, file_bytes=FREE_BYTES))
    assert files_in(run.out) == before


def test_folder_in_the_way_of_the_second_array(run, prepare):
    (run.out / "arg1.npy").mkdir(parents=True)
    before = prepare(TWO_OUTPUTS, "arg0.npy")
    assert "arg1.npy" in message_of(run.start(None, status=2))
    assert files_in(run.out) == before


@pytest.mark.parametrize(("blocked", "other"), [("k.h", "k.o"), ("k.o", "k.h")])
def test_folder_in_the_way_of_an_object_or_its_header(run, prepare, blocked, other):
    (run.out / blocked).mkdir(parents=True)
    before = prepare(DOUBLE, other)
    result = capped("compile", run.source, "--emit=object", "-o", run.out / "k.o")
    assert blocked in message_of(result)
    assert files_in(run.out) == before


@pytest.mark.parametrize("command", ["map", "compile", "run", "check --json", "explain"])
def test_full_standard_output(run, command):
    run.source.write_text(DOUBLE)
    words = [tools.HEDDLE, *command.split(), run.source, "-i", "4xf32"]
    result = tools.run("sh", "-c", '"$@" >/dev/full', "sh", *words, status=2)
    assert "No space left" in message_of(result)


def test_special_file_is_written_to_and_not_replaced(run):
    run.source.write_text(DOUBLE)
    os.mkfifo(run.out)
    with os.fdopen(os.open(run.out, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        tools.heddle("map", run.source, "-o", run.out)
        assert "gpu.launch" in pipe.read()
    assert run.out.is_fifo()


def test_output_in_a_missing_folder(run):
    run.source.write_text(DOUBLE)
    assert "mapped.mlir" in message_of(capped("map", run.source, "-o", run.out / "mapped.mlir"))


def test_output_folder_is_a_file(run):
    run.out.write_text("earlier")
    assert str(run.out) in message_of(run.start(DOUBLE, "4xf32", status=2))
    assert run.out.read_text() == "earlier"


@pytest.mark.parametrize("name", ["50% off/k.mlir", f"long/{'k' * 255}"], ids=["percent", "long"])
def test_awkward_output_paths(run, name):
    run.source.write_text(DOUBLE)
    path = run.folder / name
    path.parent.mkdir()
    tools.heddle("map", run.source, "-o", path)
    assert "gpu.launch" in path.read_text()
    assert list(path.parent.iterdir()) == [path]


def test_permissions_are_kept_or_follow_the_umask(run):
    run.source.write_text(TWO_OUTPUTS)
    words = [tools.HEDDLE, "run", run.source, "--device=cpu", "--output-dir", run.out]
    tools.run("sh", "-c", 'umask 022; "$@"', "sh", *words)
    (run.out / "arg0.npy").chmod(0o600)
    tools.run("sh", "-c", 'umask 022; "$@"', "sh", *words)
    modes = [(run.out / name).stat().st_mode & 0o777 for name in ("", "arg0.npy", "arg1.npy")]
    assert modes == [0o755, 0o600, 0o644]


def test_standard_output_by_name_is_appended_to(run):
    run.source.write_text(DOUBLE)
    run.out.write_text("earlier\n")
    words = [tools.HEDDLE, "map", run.source, "-o", "/dev/stdout"]
    tools.run("sh", "-c", '"$@" >>"$0"', run.out, *words)
    assert run.out.read_text().startswith("earlier\n") and "gpu.launch" in run.out.read_text()


def test_object_gets_no_header_beside_a_special_file(run, prepare):
    before = prepare(DOUBLE)
    os.mkfifo(run.out / "pipe")
    assert "NAME.o" in message_of(
        capped("compile", run.source, "--emit=object", "-o", run.out / "pipe")
    )
    assert files_in(run.out) == {**before, "pipe": False}


@pytest.mark.parametrize("text", ["", " \n"], ids=["empty", "blank"])
def test_empty_source_replaces_nothing(run, prepare, text):
    before = prepare(text, "mapped.mlir")
    assert run.source.name in message_of(capped("map", run.source, "-o", run.out / "mapped.mlir"))
    assert files_in(run.out) == before


@pytest.mark.parametrize(
    ("text", "limit"), [(DOUBLE[:-9], "unlimited"), (DOUBLE, 64)], ids=["truncated", "full disk"]
)
def test_opt_that_fails_keeps_the_output(run, prepare, text, limit):
    before = prepare(text, "k.mlir")
    words = [tools.HEDDLE_OPT, run.source, "-o", run.out / "k.mlir"]
    assert "error: " in tools.run("prlimit", f"--fsize={limit}", *words, status=1).stderr
    assert files_in(run.out) == before


def test_opt_takes_a_byte_order_mark(run):
    tools.run(tools.HEDDLE_OPT, "--heddle-map", "-o", run.out, stdin=f"\ufeff{DOUBLE}")
    assert "gpu.launch" in run.out.read_text()
