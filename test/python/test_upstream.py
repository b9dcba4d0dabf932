"""`heddle check --reference` as the judge of what stock mlir-opt makes of the cases."""

import json

import pytest

from scripts import tools
from scripts.cases import load_cases

REFUSED = {
    "effects/scratch_reused_across_iterations",
    "effects/tiled_linalg_matmul",
    "sync/same_owner_strided",
    "sync/tiled_transpose",
}
# Upstream leaves their buffers in the kernel, where each thread gets its own.
ALLOCATING = {"sync/buffer_chosen_at_run_time", "sync/tiled_matmul"}


def map_upstream(case, output):
    command = [tools.MLIR_OPT, case.path, "--transform-interpreter", "-o", output]
    return tools.run(*command, status=None).returncode == 0


@pytest.mark.parametrize(("folder", "outputs"), [("effects", 9), ("sync", 10)])
def test_upstream_refuses_two_cases_of_each_folder(folder, outputs, tmp_path):
    cases = load_cases(folder)
    refused = {case.name for case in cases if not map_upstream(case, tmp_path / "out.mlir")}
    assert refused == {name for name in REFUSED if name.startswith(folder)}
    assert len(cases) - len(refused) == outputs


@pytest.mark.parametrize(
    "case", [case for case in load_cases("effects", "sync") if case.name not in REFUSED]
)
def test_check_flags_exactly_the_miscompiled_outputs(case, tmp_path):
    output = tmp_path / "upstream.mlir"
    assert map_upstream(case, output)
    is_wrong = case.name.startswith("effects/") or case.name in ALLOCATING
    flags = ["--json", "--reference", case.path, *case.input_flags]
    result = tools.heddle("check", output, *flags, status=int(is_wrong))
    assert bool(json.loads(result.stdout)["findings"]) == is_wrong
