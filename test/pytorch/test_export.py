"""`heddle.torch.export`, and what the command makes of its MLIR."""

import json
import re

import numpy as np
import pytest
import torch
from torch import nn

import heddle.torch
from scripts import tools


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(20, 16), nn.Linear(16, 20)
        self.head.weight = self.words.weight
        self.register_buffer("scale", torch.rand(16), persistent=False)

    def forward(self, tokens):
        x = self.words(tokens) * self.scale
        return self.head(x).softmax(-1), x.transpose(0, 1)


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def test_the_command_runs_checks_and_explains_a_model_with_its_weights(tmp_path):
    model, tokens = Tied(), torch.randint(20, (2, 5))
    source, weights, given = (tmp_path / name for name in ("m.mlir", "w.safetensors", "x.npy"))
    source.write_text(heddle.torch.export(model, [tokens], weights=weights))
    assert 'heddle.name = "head.bias"' in source.read_text()
    np.save(given, tokens)
    flags = source, "--weights", weights, "--input", given
    tools.heddle("run", *flags, "--device=cpu", "--output-dir", tmp_path)
    results = [torch.from_numpy(np.load(tmp_path / f"result{n}.npy")) for n in range(2)]
    torch.testing.assert_close(results, model(tokens))
    assert tools.heddle("check", *flags).stdout.startswith("ok")
    assert json.loads(tools.heddle("explain", *flags, "--json").stdout)["kernels"]


def test_one_tensor_may_stand_for_two_inputs():
    x, y = torch.randn(2, 3)
    kernel = heddle.compile(heddle.torch.export(Calling(torch.sub), [x, x]), device="cpu")
    np.testing.assert_array_equal(kernel(x, y), x - y)


def test_a_place_in_an_inputs_memory_counts_from_where_eagers_does():
    model, x = Calling(lambda x: x.as_strided((2,), (1,), 3) + 1), torch.arange(8.0)[2:]
    kernel = heddle.compile(heddle.torch.export(model, [x]), device="cpu")
    np.testing.assert_array_equal(kernel(x), model(x))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Calling(torch.linalg.det), "cannot export aten._linalg_det"),
        (Calling(lambda x: (x, 3)), "result 1 is no tensor"),
        (Calling(lambda x: x.add_(1)), "changes inputs_0"),
        (Calling(lambda x: object()), "cannot trace the model"),
        (nn.BatchNorm1d(3), "changes running_mean"),
    ],
)
def test_what_mlir_cannot_hold_is_refused(model, message):
    with pytest.raises(heddle.CompileError, match=message):
        heddle.torch.export(model, [torch.randn(3, 3)])


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.norm = nn.Embedding(1000, 256), nn.LayerNorm(256)
        self.into, self.out = nn.Linear(256, 768), nn.Linear(256, 256)

    def forward(self, tokens):
        x = self.norm(self.words(tokens))
        heads = self.into(x).unflatten(2, (3, 4, 64)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        return x + nn.functional.gelu(self.out(mixed.transpose(1, 2).flatten(2)))


@pytest.mark.parametrize("batch", [1, 8])
def test_a_layer_in_bf16_is_fused_stays_in_bf16_and_is_loaded_by_tma(batch):
    text = heddle.torch.export(Layer().bfloat16(), [torch.zeros(batch, 1024, dtype=torch.long)])
    types = re.findall(r"%arg\d+: tensor<(\w+)>", text)
    start = "-", "--target=sm_90a", *tools.input_flags(*types)
    stage = tools.run(tools.HEDDLE, "map", *start, "--stop-after=configure", stdin=text).stdout
    kinds = ["flat_loop", "rows", "contraction", "attention", "contraction"]
    assert re.findall(r'strategy = "(\w+)"', stage) == kinds
    assert "f32" not in "".join(re.findall("call @.*", stage))
    ptx = tools.run(tools.HEDDLE, "compile", *start, stdin=text).stdout
    assert "wgmma" in ptx and "mma.sync" not in ptx and "cp.async.cg" not in ptx
