"""Whole models, which the kit's own compiler builds and times on seeded weights."""

from __future__ import annotations

import json
import lzma
import math
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from bench.kit.workers import start_worker

FOLDER = Path(__file__).parent
MODELS = ["minilm", "resnet18", "distilgpt2", "gpt2", "smollm2", "vit", "whisper"]
COMPILER, LIBDEVICE = "heddle.xz", "nvvm/libdevice/libdevice.10.bc"


def _input(type: str, scratch: Path) -> str:
    """Floats are seeded. Integers index tables as short as two, so they are all ones."""
    if not type.endswith("xi64"):
        return type
    shape = tuple(map(int, type.split("x")[:-1]))
    header = str({"descr": "<i8", "fortran_order": False, "shape": shape}).encode()
    path = scratch / f"{type}.npy"
    start = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little")
    path.write_bytes(start + header + (1).to_bytes(8, "little") * math.prod(shape))
    return str(path)


def read_model(name: str) -> str:
    return lzma.decompress((FOLDER / f"{name}.mlir.xz").read_bytes()).decode()


@contextmanager
def unpack_compiler(kit: Path) -> Iterator[tuple[list[str], Path]]:
    """The command that starts it, and a scratch folder: the kit's own may be read-only."""
    with tempfile.TemporaryDirectory() as scratch:
        compiler = Path(scratch, "heddle")
        compiler.write_bytes(lzma.decompress((kit / COMPILER).read_bytes()))
        compiler.chmod(0o755)
        yield ["env", f"CUDA_HOME={kit}", str(compiler)], Path(scratch)


def measure(kit: Path, manifest: dict[str, Any], deadline: float) -> dict[str, float | str]:
    """The seconds of each model, or a verdict."""
    times: dict[str, float | str] = {}
    if not manifest["models"]:
        return times
    with unpack_compiler(kit) as (heddle, scratch):
        source = scratch / "model.mlir"
        for name in manifest["models"]:
            text = read_model(name)
            source.write_text(text)
            signature = text.partition("func.func @main(")[2].partition(") ->")[0]
            types = re.findall(r"tensor<([^>]*)>", signature)
            inputs = [f"--input={_input(type, scratch)}" for type in types]
            flags = ["--json", f"--device={manifest['device']}"]
            flags += ["--runs=1"] if manifest["small"] else []
            command = [*heddle, "bench", str(source)]
            verdict, output = start_worker([*command, *inputs, *flags], deadline)
            if verdict == "ok":
                times[name] = json.loads(output[output.index("{") :])["seconds"]
            else:
                times[name] = verdict
                print(f"--- {name}: {verdict}", *output.splitlines()[:30], sep="\n")
    return times
