"""The cases give on the device what they give in order. --device cuda runs the real PTX."""

import re
from pathlib import Path

import pytest
from running import close

from scripts.cases import MAPPED_FOLDERS, load_cases

pytestmark = pytest.mark.on_device

STRUCTURES = Path(__file__).with_name("programs") / "auto"


def assert_matches_the_run_in_order(run, text, inputs, flags=()):
    expected = run(text, *inputs, flags=["--in-order"])
    actual = run(text, *inputs, flags=flags)
    assert f"device: {run.device}" in run.result.stdout
    assert actual.keys() == expected.keys() and actual
    for name, array in actual.items():
        close(array, expected[name], 4e-2 if re.search(r"xb?f16", text) else 1e-4)


@pytest.mark.parametrize("flags", [[], ["--no-specialize"]], ids=["special", "general"])
@pytest.mark.parametrize("case", load_cases(*MAPPED_FOLDERS, "auto"))
def test_case(run, case, flags):
    assert_matches_the_run_in_order(run, case.path.read_text(), case.inputs, flags)


def structures():
    for path in sorted(STRUCTURES.glob("*.mlir")):
        for text in path.read_text().split("// -----\n"):
            name = re.search(r"func\.func @(\w+)", text)[1]
            yield pytest.param(text, re.search(r"// inputs: (.*)", text)[1].split(), id=name)


@pytest.mark.parametrize(("text", "inputs"), list(structures()))
def test_structure(run, text, inputs):
    assert_matches_the_run_in_order(run, text, inputs)
