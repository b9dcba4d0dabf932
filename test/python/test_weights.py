"""--input-dir and --weights."""

import json
import os

import numpy as np
import pytest
from refusing import message_of
from running import floats, same

from bench.kit.formulas import decode, encode
from scripts import tools
from scripts.models import judge, write_safetensors

SCALE = """!t = tensor<?x3xf32>
func.func @main(%w: !t {heddle.name = "layer.w"}, %x: !t, %b: !t {heddle.name = "layer.b"}) -> !t {
  %p = arith.mulf %w, %x : !t
  %r = arith.maximumf %p, %b : !t
  return %r : !t
}"""
W, X, B = (floats(2, 3) + shift for shift in (0, 1, -0.5))


@pytest.fixture
def weights(tmp_path):
    path = tmp_path / "model.safetensors"
    write_safetensors(path, {"unused": np.int8([1]), "layer.b": B, "layer.w": W})
    return path


def fill(folder, **arrays):
    folder.mkdir()
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return folder


@pytest.mark.on_device
def test_arguments_come_from_a_folder_from_weights_or_from_both(run, weights, tmp_path):
    every = fill(tmp_path / "all", arg0=np.asfortranarray(W), arg1=X.astype(">f4"), arg2=B)
    only = fill(tmp_path / "one", arg1=X)
    for inputs, flags in (
        ([], ["--input-dir", every]),
        ([X], ["--weights", weights]),
        ([], ["--weights", weights, "--input-dir", only]),
    ):
        same(run(SCALE, *inputs, flags=flags)["result0"], np.maximum(W * X, B))
        checked = tools.heddle("check", run.source, *flags, *(["-i", "2x3xf32"] if inputs else []))
        assert "ok: " in checked.stdout


def edit_header(path, change):
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    change(header)
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data[end:])


@pytest.mark.parametrize("command", ["run", "check"])
def test_bf16_is_taken_as_it_is(run, weights, command):
    write_safetensors(weights, {"w": encode(W, "bf16")})
    edit_header(weights, lambda header: header["w"].update(dtype="BF16"))
    type = "memref<2x3xbf16>"
    text = f'func.func @main(%w: {type} {{heddle.name = "w"}}) {{ return }}'
    same(run(text, flags=["--weights", weights])["arg0"], decode(encode(W, "bf16")))
    tools.heddle(command, run.source, "--weights", weights)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda header: header.pop("layer.w"), "no such tensor"),
        (lambda header: header["layer.w"].update(shape=[3, 2]), "float32 of shape [3, 2]"),
        (lambda header: header["layer.w"].update(shape=[4, 3]), "not as many as its shape needs"),
        (lambda header: header["layer.w"].update(shape=[2**62, 3]), "not as many"),
        (lambda header: header["layer.w"].update(dtype="I32"), "holds int32"),
        (lambda header: header["layer.w"].update(dtype="Q4"), "its dtype is Q4"),
        (lambda header: header["layer.w"].update(data_offsets=[-8, 16]), "damaged"),
        (lambda header: header.update({"layer.w": 7}), "damaged"),
    ],
)
def test_a_bad_tensor_is_named(run, weights, change, reason):
    edit_header(weights, change)
    messages = run.refusal(SCALE, X, flags=["--weights", weights])
    assert "argument 0" in messages and "'layer.w'" in messages and reason in messages


@pytest.mark.parametrize(
    ("size", "reason"),
    [(-1, "'layer.w' of"), (-1, "ends before its data"), (40, "within its header"), (0, "not a")],
)
def test_a_truncated_file_is_refused(run, weights, size, reason):
    os.truncate(weights, size % weights.stat().st_size)
    assert reason in run.refusal(SCALE, X, flags=["--weights", weights])


def test_other_mistakes(run, weights, tmp_path):
    folder = fill(tmp_path / "some", arg0=W, arg2=B)
    assert "argument 1 needs" in run.refusal(SCALE, flags=["--input-dir", folder])
    assert "arg1.npy" in message_of(run.result)
    assert "not both" in run.refusal(SCALE, X, flags=["--input-dir", folder])
    assert "1 input besides its weights" in run.refusal(SCALE, flags=["--weights", weights])
    unnamed = SCALE.replace("heddle.name", "other.name")
    assert "no argument has a name" in run.refusal(unnamed, flags=["--weights", weights])
    assert "No such file" in run.refusal(SCALE, X, flags=["--weights", tmp_path / "gone"])


@pytest.mark.parametrize("in_weights", [False, True])
def test_the_models_command_tells_right_from_wrong(tmp_path, in_weights):
    folder = fill(tmp_path / "model", arg0=W, arg1=X, expected0=W * X)
    (folder / "model.mlir").write_text(
        """func.func @main(%arg0: tensor<2x3xf32>, %arg1: tensor<2x3xf32>) -> tensor<2x3xf32> {
      %r = arith.mulf %arg0, %arg1 : tensor<2x3xf32>
      return %r : tensor<2x3xf32>
    }"""
    )
    assert judge(folder, "cpu", in_weights)
    np.save(folder / "expected0.npy", W * X + 1e-3)
    assert not judge(folder, "cpu", in_weights)
