"""The rule that counts SASS instructions, and the table of `python -m bench kernels`."""

import re

import pytest

from bench import kernels, sass, suite, upstream
from bench.measure import Figure
from scripts.tools import heddle, input_flags, ptxas, run


def listing(code, name="main"):
    """Lays out statements, given between semicolons, as nvdisasm does."""
    lines = [f"{name}:", f".text.{name}:"]
    for index, statement in enumerate(filter(None, map(str.strip, code.split(";")))):
        *labels, instruction = re.split(r":\s+", statement)
        lines += [f".{label}:" for label in labels]
        instruction = re.sub(r"\bL\d$", r"`(.\g<0>)", instruction)
        lines.append(f"        /*{16 * index:04x}*/       {instruction} ;")
    return "\n".join(lines) + "\n"


def count(code, measure):
    path = sass.main_path(sass.parse(listing(code))["main"], measure)
    scope = ("loop" if path.is_loop else "kernel") + (" or more" if path.is_lower_bound else "")
    return scope, path.instructions, path.elements


def test_a_kernel_without_a_loop_counts_whole_but_for_its_padding():
    code = "S2R R0; @P0 EXIT; LDG.E.128 R4; FADD R4; STG.E.64 R4; EXIT; L0: BRA L0; NOP"
    assert count(code, sass.loads) == ("kernel", 6, 4)
    assert count(code, sass.stores) == ("kernel", 6, 2)


def test_the_unrolled_loop_counts_and_not_its_remainder():
    code = """MOV R0; L0: LDG.E.128 R4; LDG.E.128 R8; IADD3 R0; @P0 BRA L0;
              L1: LDG.E R4; @P1 BRA L1; EXIT"""
    assert count(code, sass.loads) == ("loop or more", 4, 8)


def test_the_inner_loop_counts_and_not_the_one_around_it():
    code = """L0: LDG.E.128 R4; FMUL R1; L1: LDS R0; FFMA R1; FFMA R2; @P0 BRA L1; BAR.SYNC 0x0;
              @P1 BRA L0; EXIT"""
    assert count(code, sass.products) == ("loop", 4, 2)


def test_a_loop_without_work_is_passed_once():
    code = "L0: SHFL.BFLY R0; @P0 BRA L0; STG.E R0; EXIT"
    assert count(code, sass.stores) == ("kernel", 4, 1)


def test_an_earlier_pass_makes_the_count_a_lower_bound():
    first_pass = "L0: LDG.E R0; @P0 BRA L0;"
    assert count(first_pass + "L1: STG.E R0; @P0 BRA L1; EXIT", sass.stores)[0] == "loop or more"
    assert count(first_pass + "STG.E R0; EXIT", sass.stores)[0] == "kernel or more"


def test_the_slow_path_of_a_division_is_left_out():
    code = """FCHK P0; @!P0 BRA L0; MOV R6; CALL.REL.NOINC L1; L0: STG.E R0; EXIT;
              L1: FFMA R0; STG.E R0; RET.REL.NODEC R8"""
    assert count(code, sass.stores) == ("kernel", 4, 1)


def test_code_out_of_line_is_no_loop():
    code = """BRA.DIV UR4, L1; SHFL.BFLY R0; L0: STG.E R0; EXIT;
              L1: MOV R1; WARPSYNC R1; SHFL.BFLY R0; BRA L0"""
    assert count(code, sass.stores) == ("kernel", 4, 1)


def test_of_two_branches_the_one_with_more_work_counts():
    code = "@P0 BRA L0; STG.E R0; BRA L1; L0: MOV R0; MOV R1; STG.E.128 R0; L1: EXIT"
    assert count(code, sass.stores) == ("kernel", 5, 4)


@pytest.mark.parametrize(
    ("load", "bits", "elements"),
    [("LDG.E.U8", 8, 1), ("LDG.E.CONSTANT", 32, 1), ("LD.E.64", 64, 2), ("LDG.E.LTC128B", 32, 1)],
)
def test_widths(load, bits, elements):
    code = f"LDS.128 R0; LDC.64 R2; {load} R4; EXIT"
    assert sass.widest_load_bits(sass.parse(listing(code))["main"]) == bits
    assert count(code, sass.loads) == ("kernel", 4, elements)


def test_kernels_are_kept_apart():
    parsed = sass.parse(listing("EXIT", "first") + listing("NOP; EXIT", "second"))
    assert {name: len(code) for name, code in parsed.items()} == {"first": 1, "second": 2}


def test_a_kernel_without_work_is_an_error():
    with pytest.raises(ValueError, match="no stores"):
        count("LDG.E R0; EXIT", sass.stores)


def test_summary_has_every_miss_or_the_closest_call():
    figures = [
        *(Figure("cost", value, name, most=2) for name, value in [("a", 3), ("b", 1), ("c", 4)]),
        *(Figure("gain", value, name, least=2) for name, value in [("d", 5), ("e", 3)]),
    ]
    assert [figure.detail for figure in kernels.summarize(figures)] == ["a", "c", "e"]


def test_every_table_names_the_programs():
    assert len(suite.CASES) == 15
    sources = {path.stem for path in suite.CUDA_DIR.glob("*.cu")}
    for names in (sources, suite.REDUCED_INPUTS, suite.SMALL_INPUTS, kernels.MEASURES):
        assert set(names) == set(suite.CASES)
    assert set(suite.CASES) - set(upstream.SCHEDULES) == {"argmax", "dot", "layer_norm", "scan"}


@pytest.mark.parametrize("name", upstream.SCHEDULES)
def test_upstream_schedule_is_correct_and_reaches_ptx(name, tmp_path):
    case, mapped, ptx = suite.CASES[name], tmp_path / "mapped.mlir", tmp_path / "kernel.ptx"
    inputs = suite.small_inputs(case)
    run(*upstream.map_command(case, inputs, tmp_path / name), "-o", mapped)
    assert (
        "in 1 launch,"
        in heddle("check", mapped, "--reference", case.path, *input_flags(*inputs)).stdout
    )

    lowered = run(upstream.MLIR_OPT, mapped, *upstream.lowering_passes(kernels.CHIP)).stdout
    ptx.write_text(upstream.extract_ptx(lowered))
    assert "malloc" not in ptx.read_text()
    ptxas(ptx, kernels.CHIP)
