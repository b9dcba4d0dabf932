"""Damaged files, missing tools and failing devices: a clear error, and exit status 2."""

import numpy as np
import pytest
from refusing import capped, files_in, message_of
from running import DOUBLE, GLOBAL, elementwise, floats, same

from scripts import tools

NOISE = np.random.default_rng(0).bytes(4096)
BYTECODE_MAGIC = b"ML\xefR"


@pytest.fixture(scope="module")
def bytecode(tmp_path_factory):
    path = tmp_path_factory.mktemp("bytecode") / "double.mlirbc"
    tools.run(tools.HEDDLE_OPT, "--emit-bytecode", "-o", path, stdin=DOUBLE)
    return path.read_bytes()


def refuse_source(folder, contents, *command):
    source = folder / "damaged.mlir"
    source.write_bytes(contents)
    message = message_of(capped(*(command or ["run"]), source, "-i", "4xf32"))
    assert "damaged.mlir" in message
    assert list(files_in(folder)) == ["damaged.mlir"]


@pytest.mark.parametrize("eighths", range(8))
def test_truncated_text(tmp_path, eighths):
    refuse_source(tmp_path, DOUBLE[: len(DOUBLE) * eighths // 8].encode())


@pytest.mark.parametrize("eighths", range(1, 9))
def test_truncated_bytecode(tmp_path, bytecode, eighths):
    refuse_source(tmp_path, bytecode[: len(bytecode) * eighths // 8 - 1])


@pytest.mark.parametrize(
    "contents",
    [
        pytest.param(NOISE, id="noise"),
        pytest.param(bytes(4096), id="zeros"),
        pytest.param(DOUBLE.encode("utf-16"), id="utf-16"),
        pytest.param(b"__global__ void kernel(float *a) {}", id="cuda"),
        pytest.param(BYTECODE_MAGIC, id="only magic"),
        pytest.param(BYTECODE_MAGIC + NOISE, id="magic and noise"),
    ],
)
def test_garbage_source(tmp_path, contents):
    refuse_source(tmp_path, contents)


@pytest.mark.parametrize("line", [b"x" * 2**22, b"\x1b[2J\x07 \xff"], ids=["long", "binary"])
def test_unreadable_line_is_not_echoed(run, line):
    run.source.write_bytes(line)
    result = capped("map", run.source)
    assert f"{run.source}:1:1: error: " in message_of(result)
    assert len(result.stderr) < 2**16 and "\x1b" not in result.stderr


@pytest.mark.parametrize("value", ["data", "data.npz", "4x8", "-"])
def test_input_of_no_known_form_gets_the_forms(run, value):
    run.source.write_text(DOUBLE)
    assert "*.npy" in message_of(capped("run", run.source, f"--input={value}"))


@pytest.mark.parametrize("sizes", [(500, 4), (4, 500)], ids=str)
def test_inputs_whose_sizes_disagree(sizes):
    flags = tools.input_flags(2, *(f"{size}xf32" for size in sizes))
    message = message_of(capped("compile", tools.ROOT / "examples/c/saxpy.mlir", *flags))
    assert "(500)" in message and "(4)" in message


def test_noise_within_bytecode(tmp_path, bytecode):
    refuse_source(tmp_path, bytecode[:32] + NOISE[: len(bytecode) - 32])


@pytest.mark.parametrize("command", ["map", "compile", "check", "explain", "bench"])
def test_every_command_refuses_garbage(tmp_path, command):
    refuse_source(tmp_path, NOISE, command)


@pytest.mark.parametrize("flag", ["--schedule", "--reference"])
@pytest.mark.parametrize("name", ["noise", "missing", "folder"])
def test_bad_second_source(run, tmp_path, flag, name):
    run.source.write_text(DOUBLE)
    (tmp_path / "noise").write_bytes(NOISE)
    (tmp_path / "folder").mkdir()
    result = capped("check", run.source, "-i", "4xf32", flag, tmp_path / name)
    assert str(tmp_path / name) in message_of(result)


def npy(shape="(4,)", dtype="'<f4'", version=1):
    header = f"{{'descr': {dtype}, 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY" + bytes([version, 0, len(header), 0]) + header + floats(4).tobytes()


def test_hand_made_npy_is_sound_until_damaged(run, tmp_path):
    (tmp_path / "a.npy").write_bytes(npy())
    same(run(DOUBLE, tmp_path / "a.npy")["arg0"], 2 * floats(4))


@pytest.mark.parametrize(
    ("contents", "reason"),
    [
        pytest.param(NOISE, "not a .npy", id="noise"),
        pytest.param(b"1.0,2.0,3.0,4.0\n", "not a .npy", id="csv"),
        pytest.param(npy()[:10] + NOISE, "header", id="noise for a header"),
        pytest.param(b"\x93NUMPY\2\0\xff\xff\xff\xff{}", "header", id="endless header"),
        pytest.param(npy(version=4), "version", id="version"),
        pytest.param(npy("(-4,)"), "header", id="negative size"),
        pytest.param(npy(f"({2**40},)"), "ends before", id="large size"),
        pytest.param(npy(f"({2**62}, 4)"), "ends before", id="product overflows"),
        pytest.param(npy(f"({2**64},)"), "too large", id="size overflows"),
        pytest.param(npy(dtype="'|O'"), "dtype", id="pickle"),
        pytest.param(npy(dtype="'<c32'"), "dtype", id="long complex"),
        pytest.param(npy(dtype="[('x', '<f4')]"), "dtype", id="record"),
    ],
)
def test_garbage_npy(run, tmp_path, contents, reason):
    run.source.write_text(DOUBLE)
    (tmp_path / "damaged.npy").write_bytes(contents)
    message = message_of(capped("run", run.source, "-i", tmp_path / "damaged.npy"))
    assert all(words in message for words in ("argument 0", "damaged.npy", reason))


@pytest.mark.parametrize("in_file", [True, False], ids=["npy", "text"])
def test_empty_array_whose_strides_overflow(run, tmp_path, in_file):
    run.source.write_text("func.func @main(%a: memref<?x?x?xf32>) { return }")
    (tmp_path / "a.npy").write_bytes(npy(f"(0, {2**61}, 2)"))
    value = tmp_path / "a.npy" if in_file else f"0x{2**61}x2xf32"
    assert "too large" in message_of(capped("run", run.source, "--no-specialize", "-i", value))


def test_paths_with_spaces_and_accents(tmp_path):
    folder = tmp_path / "données d'été 数"
    folder.mkdir()
    source, array = folder / "à doubler.mlir", folder / "entrée é.npy"
    source.write_text(DOUBLE)
    np.save(array, floats(9))
    tools.heddle("run", source, "--device=cpu", "-i", array, "--output-dir", folder / "où ça")
    same(np.load(folder / "où ça" / "arg0.npy"), 2 * floats(9))


@pytest.mark.parametrize(
    ("program", "emit", "missing"),
    [(DOUBLE, "cubin", "ptxas"), (elementwise(ops="%r = math.tanh %v : f32"), "ptx", "libdevice")],
    ids=["ptxas", "libdevice"],
)
def test_missing_toolkit(run, tmp_path, program, emit, missing):
    run.source.write_text(program)
    (tmp_path / "earlier").write_text("earlier")
    before = files_in(tmp_path)
    env = dict.fromkeys(["CUDA_ROOT", "CUDA_HOME", "CUDA_PATH", "PATH"], str(tmp_path))
    flags = ["--emit", emit, "-o", tmp_path / "earlier"]
    message = message_of(tools.heddle("compile", run.source, *flags, env=env, status=2))
    assert missing in message and "CUDA_HOME" in message
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("contents", [b"", NOISE], ids=["empty", "noise"])
def test_damaged_libdevice(run, tmp_path, contents):
    run.source.write_text(elementwise(ops="%r = math.tanh %v : f32"))
    library = tmp_path / "nvvm/libdevice/libdevice.10.bc"
    library.parent.mkdir(parents=True)
    library.write_bytes(contents)
    env = dict.fromkeys(["CUDA_ROOT", "CUDA_HOME", "CUDA_PATH"], str(tmp_path))
    assert str(library) in message_of(tools.heddle("compile", run.source, env=env, status=2))


def test_plain_ptx_needs_no_toolkit(run, tmp_path):
    run.source.write_text(DOUBLE)
    env = dict.fromkeys(["CUDA_ROOT", "CUDA_HOME", "CUDA_PATH", "PATH"], str(tmp_path))
    assert ".entry" in tools.heddle("compile", run.source, env=env).stdout


@pytest.mark.parametrize(
    ("ops", "value", "words"),
    [
        (
            "%k = arith.index_cast %v : i64 to index\n%r = memref.load %a[%k] : memref<?xi64>",
            2**44,
            "heddle check",
        ),
        ("%k = arith.index_cast %i : index to i64\n%r = arith.divsi %k, %v : i64", 0, "by zero"),
    ],
    ids=["address", "division"],
)
def test_kernel_that_faults(run, ops, value, words):
    run(DOUBLE, floats(4))
    before = files_in(run.out)
    result = run.start(elementwise("i64", ops), np.full(5000, value), status=2)
    assert message_of(result).count(words) == 1
    assert files_in(run.out) == before


WITH_SCRATCH = f"""func.func @main(%a: memref<1000xf32>) -> memref<4000xf32> {{
  %b = memref.alloc() : memref<4000xf32>
  scf.forall (%i) in (1000) {{
    %v = memref.load %a[%i] : memref<1000xf32>
    memref.store %v, %b[%i] : memref<4000xf32>
  }} {GLOBAL}
  return %b : memref<4000xf32>
}}"""


def fail_on_device(run, driver, **failure):
    """The errors of a run, which must leave the earlier one's output."""
    before = files_in(run.out)
    command = [tools.HEDDLE, "run", run.source, "--output-dir", run.out, "--seed=1"]
    message = message_of(driver.run(*command, status=2, **failure))
    assert files_in(run.out) == before
    return message


def count(driver, prefix):
    return sum(name.startswith(prefix) for name in driver.names)


@pytest.mark.parametrize("memory", [100, 5000], ids=["argument", "own buffer"])
def test_device_out_of_memory(run, driver, memory):
    run(WITH_SCRATCH)
    assert "out of memory" in fail_on_device(run, driver, memory=memory)
    assert count(driver, "cuLaunchKernel") == 0
    assert count(driver, "cuMemFree") == count(driver, "cuMemAlloc") - 1


def test_driver_that_fails_to_open_is_named(run, driver):
    run.source.write_text(DOUBLE)
    result = driver.run(tools.HEDDLE, "run", run.source, "-i", "4xf32", fail_at=1)
    assert "device: cpu" in result.stdout and "cuInit" in result.stderr


def test_failed_launch(run, driver):
    run(WITH_SCRATCH)
    driver.run(tools.HEDDLE, "run", run.source)
    launch = driver.names.index("cuLaunchKernel") + 1
    assert "cuLaunchKernel" in fail_on_device(run, driver, fail_at=launch)
    assert count(driver, "cuMemFree") == count(driver, "cuMemAlloc") == 2


def test_gpu_that_is_too_old(run, driver):
    run(WITH_SCRATCH)
    message = fail_on_device(run, driver, chip=35)
    assert "sm_35" in message and "--device cpu" in message
