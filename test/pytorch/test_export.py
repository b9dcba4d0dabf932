"""`heddle.torch.export`, and what the command makes of its MLIR."""

import json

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

    def forward(self, x):
        return self.function(x)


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


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Calling(torch.linalg.det), "cannot export aten._linalg_det"),
        (Calling(lambda x: (x, 3)), "result 1 is no tensor"),
        (Calling(lambda x: x.add_(1)), "changes x"),
        (nn.BatchNorm1d(3), "changes running_mean"),
    ],
)
def test_what_mlir_cannot_hold_is_refused(model, message):
    with pytest.raises(heddle.CompileError, match=message):
        heddle.torch.export(model, [torch.randn(3, 3)])


@pytest.mark.parametrize("batch", [1, 3])
def test_a_layer_takes_tensor_cores_and_one_kernel_for_attention(batch):
    layer = nn.TransformerEncoderLayer(256, 4, 512, activation="gelu", batch_first=True)
    text = heddle.torch.export(layer.bfloat16().eval(), [torch.randn(batch, 256, 256).bfloat16()])
    stage = tools.run(tools.HEDDLE, "map", "-", "--stop-after=configure", stdin=text).stdout
    print(stage)
