"""Automatic schedules: right at every size and type, and as frugal as the benchmarks expect."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from bench.kit.formulas import evaluate, find_difference, make_input
from bench.suite import CASES, OVERLAPPING, full_inputs, reduced_inputs
from scripts.cases import load_cases
from scripts.tools import heddle, input_flags, run

AUTO = load_cases("auto")
GENERAL = "--no-specialize"
STRUCTURES = Path(__file__).with_name("programs") / "auto"

# Each program's inputs, in terms of its sizes and its element type.
SHAPES = {
    "argmax": "MxNxT Mxi32",
    "layer_norm": "MxNxT NxT NxT MxNxT",
    "scan": "MxNxT MxNxT",
    "bias_relu": "MxNxT NxT MxNxT",
    "column_sum": "MxNxT NxT",
    "dot": "NxT NxT",
    "histogram": "Nxi32 256xi32",
    "matmul": "MxKxT KxNxT MxNxT",
    "matvec": "MxNxT NxT MxT",
    "rms_norm": "MxNxT NxT MxNxT",
    "row_sum": "MxNxT MxT",
    "saxpy": "2.5 NxT NxT",
    "softmax": "MxNxT MxNxT",
    "stencil": "MxNxT MxNxT",
    "transpose": "MxNxT NxMxT",
}
SIZES = {
    "no rows": (0, 8, 8),
    "no columns": (5, 0, 8),
    "ones": (1, 1, 1),
    "primes": (67, 1031, 13),
}
INTEGER_OPS = {"arith.addf": "arith.addi", "arith.maximumf": "arith.maxsi", " 0.0 ": " 0 "}


def inputs_for(name, m, n, k, element="f32"):
    values = {"M": m, "N": n, "K": k, "T": element}
    return re.sub("[MNKT]", lambda match: str(values[match[0]]), SHAPES[name]).split()


def check(path, inputs, *flags):
    report = json.loads(heddle("check", path, *input_flags(*inputs), *flags, "--json").stdout)
    assert report["findings"] == []
    return report


def check_case(case, inputs, *flags, path=None):
    """Also holds the run to the case's `launches` line, and off the host unless it is empty."""
    report = check(path or case.path, inputs, *flags)
    is_empty = any(re.search(r"(^|x)[01]x", value) for value in inputs)
    assert (0 if is_empty else 1) <= report["launches"] <= int(case.header["launches"])
    return report


@pytest.mark.parametrize("flags", [[], [GENERAL]], ids=["special", "general"])
@pytest.mark.parametrize("case", AUTO)
def test_check_passes(case, flags):
    check_case(case, case.inputs, *flags)


def sized_inputs():
    for name in CASES:
        for label, sizes in SIZES.items():
            inputs = inputs_for(name, *sizes)
            # A vector has no rows to leave out.
            if label != "no rows" or "M" in SHAPES[name]:
                yield pytest.param(name, inputs, [], id=f"{name}-{label}")
        yield pytest.param(name, inputs_for(name, 5, 0, 8), [GENERAL], id=f"{name}-empty-general")
        yield pytest.param(
            name, inputs_for(name, 32, 1024, 16), [GENERAL], id=f"{name}-aligned-general"
        )
    yield pytest.param("matmul", inputs_for("matmul", 33, 45, 0), [], id="matmul-no depth")
    yield pytest.param("dot", inputs_for("dot", 0, 300007, 0), [GENERAL], id="dot-long")
    # Large enough for more work in each thread or for slices, and with a last part that is short.
    ragged = {
        "bias_relu": (1031, 1028, 0),
        "column_sum": (4099, 36, 0),
        "dot": (0, 300007, 0),
        "histogram": (0, 100003, 0),
        "row_sum": (8195, 132, 0),
        "saxpy": (0, 2**20 + 4099, 0),
        "stencil": (263, 1031, 0),
        "transpose": (100, 164, 0),
        "scan": (141, 4100, 0),
    }
    # Strips of vectors, with rows and columns left over.
    yield pytest.param("stencil", inputs_for("stencil", 263, 1032, 0), [], id="stencil-strips")
    for name, sizes in ragged.items():
        yield pytest.param(name, inputs_for(name, *sizes), [], id=f"{name}-ragged")
        yield pytest.param(name, inputs_for(name, *sizes), [GENERAL], id=f"{name}-ragged-general")


@pytest.mark.parametrize(("name", "inputs", "flags"), list(sized_inputs()))
def test_other_sizes(name, inputs, flags):
    check_case(CASES[name], inputs, *flags)


@pytest.mark.parametrize("name", ["matvec", "rms_norm", "row_sum", "softmax"])
def test_a_few_long_rows_are_split_across_blocks(name):
    kernels = check(CASES[name].path, inputs_for(name, 2, 70001, 0))["kernels"]
    assert max(np.prod(kernel["grid"]) for kernel in kernels) > 2


def typed_programs():
    floats = set(CASES) - {"histogram"}
    integers = floats - {"argmax", "layer_norm", "rms_norm", "saxpy", "softmax"}
    names = {"f16": floats, "bf16": floats, "f64": floats, "i32": integers, "i8": integers}
    return [(name, element) for element, chosen in names.items() for name in sorted(chosen)]


@pytest.mark.parametrize(("name", "element"), typed_programs())
def test_other_element_types(name, element, tmp_path):
    text = CASES[name].path.read_text().replace("f32", element)
    if element.startswith("i"):
        for float_op, integer_op in INTEGER_OPS.items():
            text = text.replace(float_op, integer_op)
    path = tmp_path / "typed.mlir"
    path.write_text(text)
    # Sums are short, since the reference adds in order and in the narrow type.
    check_case(CASES[name], inputs_for(name, 19, 48, 24, element), path=path)


def run_on_files(case, arrays, folder):
    """The bytes of the output, which is the result or else the last argument, as an array."""
    folder.mkdir()
    values = []
    for index, array in enumerate(arrays):
        values.append(array if isinstance(array, float) else folder / f"input{index}.npy")
        np.save(folder / f"input{index}.npy", array)
    heddle("run", case.path, *input_flags(*values), "--output-dir", folder)
    return np.load(max([*folder.glob("arg*.npy"), *folder.glob("result*.npy")]))


@pytest.mark.parametrize("case", CASES.values())
def test_values_match_numpy(case, tmp_path):
    random = np.random.default_rng(2)
    arrays = [make_input(value, random) for value in reduced_inputs(case)]
    output = run_on_files(case, arrays, tmp_path / "first")
    assert find_difference(output, evaluate(case.path.stem, arrays)) is None
    if int(case.header["launches"]) > 1:
        # These are split across blocks, which the device runs in no fixed order.
        assert run_on_files(case, arrays, tmp_path / "second").tobytes() == output.tobytes()


@pytest.mark.parametrize("case", AUTO)
def test_schedule_is_plain_mapped_loops(case, tmp_path):
    scheduled = tmp_path / "scheduled.mlir"
    heddle("map", case.path, *case.input_flags, "--stop-after=schedule", "-o", scheduled)
    text = scheduled.read_text()
    assert "scf.forall" in text
    assert text.count("scf.forall (") == text.count("mapping = [")
    assert re.findall(r"(?<!#)\b(?:gpu|nvvm)\.\w+|heddle\.linear_id", text) == []
    # Only a tile program leaves loops for the next stage.
    assert ("scf.parallel" in text) == ('"contraction"' in text)
    check_case(case, case.inputs, "--reference", case.path, path=scheduled)


@pytest.mark.parametrize("case", CASES.values())
def test_sectors_and_banks(case):
    # Fewer rows than `python -m bench kernels` takes, for the sake of time.
    name = case.path.stem
    sizes = {"matmul": (128, 256, 32), "dot": (0, 2**18, 0), "histogram": (0, 2**18, 0)}
    kernels = check_case(case, inputs_for(name, *sizes.get(name, (64, 4096, 0))))["kernels"]
    keys = (
        ("block_bytes", "block_sectors")
        if name in OVERLAPPING
        else ("bytes_needed", "sectors_moved")
    )
    needed, moved = (sum(kernel[key] for kernel in kernels) for key in keys)
    assert needed / (32 * moved) >= (0.85 if name == "stencil" else 0.95)
    assert name == "histogram" or not any(kernel["bank_conflicts"] for kernel in kernels)


@pytest.mark.parametrize("case", CASES.values())
def test_code_at_full_size(case, tmp_path):
    ptx = tmp_path / "kernel.ptx"
    heddle("compile", case.path, *input_flags(*full_inputs(case)), "--target=sm_90", "-o", ptx)
    log = run("ptxas", "-v", "--gpu-name=sm_90", ptx, "-o", tmp_path / "kernel.cubin").stderr
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", log)) == {"0"}
    text = ptx.read_text()
    if case.path.stem not in ("stencil", "transpose"):
        assert re.search(r"ld\.global\S*\.(v4\.[bfsu]32|v2\.[bfsu]64|b128)", text)
    # Float atomics would make results differ from run to run.
    assert not re.search(r"\b(atom|red)\.\S*f(16|32|64)", text)


def test_two_blocks_of_a_large_matmul_fit_on_a_core():
    inputs = input_flags(*full_inputs(CASES["matmul"]))
    assert ".minnctapersm 2" in heddle("compile", CASES["matmul"].path, *inputs).stdout


def structures():
    """Each program in programs/auto, at each of its `inputs` lines."""
    for path in sorted(STRUCTURES.glob("*.mlir")):
        for text in path.read_text().split("// -----\n"):
            name = re.search(r"func\.func @(\w+)", text)[1]
            for index, inputs in enumerate(re.findall(r"// inputs: (.*)", text)):
                yield pytest.param(text, inputs.split(), [], id=f"{name}-{index}")
            if "?" in text:
                yield pytest.param(text, inputs.split(), [GENERAL], id=f"{name}-general")


@pytest.mark.parametrize(("text", "inputs", "flags"), list(structures()))
def test_other_structures(text, inputs, flags, tmp_path):
    path = tmp_path / "program.mlir"
    path.write_text(text)
    report = check(path, inputs, *flags)
    assert report["launches"] > 0 or inputs[0].startswith("0x")
