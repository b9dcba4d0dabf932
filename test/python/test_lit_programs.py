"""The programs whose mapped IR the lit tests inspect must also pass `heddle check`."""

import re

import pytest

from scripts import tools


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
