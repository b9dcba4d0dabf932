"""A configuration that a user writes is obeyed, or refused with the reason."""

import json

import numpy as np
import pytest
from running import close, floats

from scripts import tools


def attribute(fields):
    return f"heddle.config = #heddle.config<{fields}>"


def matmul(fields):
    return f"""!m = tensor<?x?xf32>
    func.func @main(%a: !m, %b: !m, %c: !m) -> !m {{
      %r = linalg.matmul {{{attribute(fields)}}} ins(%a, %b : !m, !m) outs(%c : !m) -> !m
      return %r : !m
    }}"""


def softmax(fields):
    return f"""!m = tensor<?x?xf32>
    func.func @main(%x: !m, %out: !m) -> !m {{
      %r = linalg.softmax {{{attribute(fields)}}} dimension(1) ins(%x : !m) outs(%out : !m) -> !m
      return %r : !m
    }}"""


def transpose(fields):
    return f"""!m = tensor<?x?xf32>
    func.func @main(%x: !m, %out: !m) -> !m {{
      %r = linalg.transpose ins(%x : !m) outs(%out : !m) permutation = [1, 0]
        {{{attribute(fields)}}}
      return %r : !m
    }}"""


def loop(fields):
    return f"""func.func @main(%a: memref<40x72xf32>) -> memref<40x72xf32> {{
      scf.forall (%i, %j) in (40, 72) {{
        %v = memref.load %a[%i, %j] : memref<40x72xf32>
        %w = arith.addf %v, %v : f32
        memref.store %w, %a[%i, %j] : memref<40x72xf32>
      }} {{{attribute(fields)}}}
      return %a : memref<40x72xf32>
    }}"""


PROGRAMS = {
    matmul: ([(40, 100), (100, 72), (40, 72)], lambda a, b, c: c + a @ b),
    softmax: ([(9, 520)] * 2, lambda x, _: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
    transpose: ([(40, 72), (72, 40)], lambda x, _: x.T),
    loop: ([(40, 72)], lambda a: 2 * a),
}
OBEYED = [
    (matmul, {"tile": [128, 128, 8]}),
    (matmul, {"tile": [64, 128, 16], "warps": 4}),
    (matmul, {"tile": [16, 32, 32], "warps": 1, "vector": 2}),
    (matmul, {"tile": [64, 16, 16], "splits": 3}),
    (matmul, {"tile": [64, 64, 16], "warps": 1, "stages": 1}),
    (matmul, {"tile": [8, 16, 8], "warps": 8, "stages": 5}),
    (matmul, {"splits": 16, "vector": 1}),
    (matmul, {"strategy": "pointwise", "warps": 2, "tile": [3]}),
    (matmul, {"strategy": "rows", "warps": 2, "splits": 2}),
    (matmul, {"strategy": "columns", "tile": [16], "splits": 5}),
    (softmax, {"warps": 8, "tile": [8, 20]}),
    (softmax, {"warps": 1, "tile": [1, 0], "vector": 2}),
    (softmax, {"strategy": "pointwise"}),
    (transpose, {"tile": [64], "warps": 4}),
    (transpose, {"tile": [32], "vector": 1}),
    (transpose, {"strategy": "pointwise", "warps": 32}),
    (loop, {"warps": 2, "vector": 2}),
    (loop, {"tile": [3], "vector": 1}),
    (loop, {"tile": [3], "vector": 4}),
]


def spell(config):
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in config.items())


@pytest.mark.on_device
@pytest.mark.parametrize(
    ("program", "config"), OBEYED, ids=lambda x: getattr(x, "__name__", str(x))
)
def test_obeyed(run, program, config):
    shapes, formula = PROGRAMS[program]
    arrays = [floats(*shape) for shape in shapes]
    close(run(program(spell(config)), *arrays)["result0"], formula(*arrays))

    inputs = tools.input_flags(*sorted(run.folder.glob("input*.npy")))
    assert "the results match" in tools.heddle("check", run.source, *inputs).stdout
    kernels = json.loads(tools.heddle("explain", run.source, *inputs, "--json").stdout)["kernels"]
    assert config.items() <= kernels[0]["config"].items()
    assert np.prod(kernels[0]["block"]) == 32 * kernels[0]["config"]["warps"]
    assert len(kernels) == (2 if "splits" in config else 1)


@pytest.mark.parametrize(
    ("program", "fields", "reason"),
    [
        (matmul, 'strategy = "fast"', "no strategy 'fast'; this kernel can use contraction"),
        (matmul, 'strategy = "transpose"', "needs no reduction"),
        (matmul, "tile = [48, 64, 16]", "powers of two"),
        (matmul, "tile = [64, 64]", "its tile has 3 sizes"),
        (matmul, "tile = [128, 128, 16], warps = 1", "32 threads cannot hold a tile of 16384"),
        (matmul, "tile = [128, 128, 128]", "take 393216 bytes of shared memory"),
        (matmul, "stages = 9", "from 1 to 8 stages"),
        (softmax, "stages = 3", "always has stages = 1"),
        (matmul, "warps = 64", "up to 32 on sm_80"),
        (matmul, "warps = -4", "up to 32 on sm_80"),
        (matmul, "splits = 0", "from 1 to 65536 splits"),
        (softmax, "splits = 2", "more than once"),
        (softmax, "vector = 8", "allow at most 4"),
        (softmax, "warps = 1, tile = [1, 4]", "cannot hold a row of 520"),
        (softmax, "warps = 4, tile = [2, 0]", "one row, or one for each"),
        (transpose, "splits = 2", "from 1 to 1 splits"),
        (transpose, "tile = [16]", "from 32"),
        (loop, 'strategy = "rows"', "this kernel can use flat_loop"),
        (loop, "tile = [100]", "from 1 to 64 rows"),
    ],
)
def test_refused(run, program, fields, reason):
    messages = run.refusal(program(fields), *(floats(*shape) for shape in PROGRAMS[program][0]))
    assert "cannot obey #heddle.config" in messages and reason in messages


def test_the_printed_configuration_can_be_edited(run):
    run.source.write_text(matmul("vector = 4"))
    shapes = tools.input_flags("64x64xf32", "64x64xf32", "64x64xf32")
    text = tools.heddle("map", run.source, *shapes, "--stop-after=configure").stdout
    assert "splits = 1" in text
    a = floats(64, 64)
    close(run(text.replace("splits = 1", "splits = 2"), a, a, a)["result0"], a + a @ a)
    assert run.result.stdout.count("launch:") == 2
