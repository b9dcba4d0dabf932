"""Writes gpu-kit/: compiled cases, their inputs and expected outputs, and the scripts."""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import lzma
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import suite
from bench.kit import backend, models, tensor
from bench.kit.device import CUDA_VERSIONS, MANIFEST, RUNTIME, SPEED_FOLDER, SYMBOL, TOOLKIT
from scripts import tools
from scripts.cases import MAPPED_FOLDERS, Case, load_cases

MAX_BYTES = 50 * 2**20
# Kernels fuse multiply-adds, and automatic schedules also reassociate sums.
MAPPED_TOLERANCE, AUTO_TOLERANCE = 1e-5, 1e-4
CUDA_CODE = [
    "-gencode=arch=compute_80,code=[sm_80,compute_80]",
    "-gencode=arch=compute_90,code=sm_90",
]
ELEMENTS = ["f32", "f16", "bf16"]
# Those for which the kit can bring the package.
PYTHONS = ["3.11", "3.12", "3.13", "3.14"]
Record = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    device: str
    # Whether sizes are small, to rehearse where kernels are slow.
    is_small: bool = True
    elements: Sequence[str] = ("f32",)
    models: Sequence[str] = ()
    tensor_cases: Sequence[Case] = ()


def link_runtime(kit: Path) -> None:
    """One shared runtime for all cases, which needs no libstdc++ on the other machine."""
    archive = ["-Wl,--whole-archive", str(tools.RUNTIME_LIBRARY), "-Wl,--no-whole-archive"]
    static = ["-static-libstdc++", "-static-libgcc", "-Wl,--exclude-libs,libstdc++.a"]
    libraries = ["-pthread", "-ldl", "-Wl,--no-undefined", f"-Wl,-soname,{RUNTIME}"]
    tools.run("g++", "-shared", "-s", *archive, *static, *libraries, "-o", kit / RUNTIME)


def compile_case(kit: Path, program: Sequence[str], device: str, code: Path, library: Path) -> None:
    options = ["--emit=object", f"--device={device}", f"--symbol={SYMBOL}"]
    tools.heddle("compile", *program, *options, "-o", code)
    # The script loads the runtime first, so the library finds it by name alone.
    tools.run("gcc", "-shared", "-s", code, kit / RUNTIME, "-lm", "-Wl,-z,defs", "-o", library)


def parameter_types(header: Path) -> list[str]:
    """The first word of each parameter in the generated header, such as `int64_t`."""
    (parameters,) = re.findall(rf"int {SYMBOL}\((.*?)\);", header.read_text(), re.DOTALL)
    return [parameter.split()[0] for parameter in parameters.split(",")]


def save_array(npy: Path, raw: Path) -> Record:
    """Stores an array as bare bytes, which Python reads without NumPy."""
    array = np.load(npy)
    array.tofile(raw)
    return {"file": raw.name, "format": array.dtype.char, "shape": array.shape}


def write_inputs(case: Case, scratch: Path) -> list[str | Path]:
    """The case's inputs, with each shape replaced by a file of random data."""
    random = np.random.default_rng(0)
    values: list[str | Path] = []
    for index, value in enumerate(case.inputs):
        match = re.fullmatch(r"((?:\d+x)+)([fi])(\d+)", value)
        if not match:
            values.append(value)
            continue
        shape = [int(size) for size in match[1].split("x")[:-1]]
        data = random.uniform(-1, 1, shape) if match[2] == "f" else random.integers(0, 100, shape)
        values.append(scratch / f"input{index}.npy")
        np.save(values[-1], data.astype(f"{match[2]}{int(match[3]) // 8}"))
    return values


def add_case(kit: Path, case: Case, device: str) -> Record:
    folder = kit / case.name
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        values = write_inputs(case, scratch)
        program = [str(case.path), *tools.input_flags(*values)]
        tools.heddle("run", *program, "--in-order", "--output-dir", scratch)
        compile_case(kit, program, device, scratch / "case.o", folder / "case.so")

        types = parameter_types(scratch / "case.h")
        arguments = [
            save_array(value, folder / f"input{index}.bin")
            if isinstance(value, Path)
            else {"type": types[index], "value": json.loads(value)}
            for index, value in enumerate(values)
        ]
        expected = {
            npy.stem: save_array(npy, folder / f"expected-{npy.stem}.bin")
            for npy in sorted([*scratch.glob("arg*.npy"), *scratch.glob("result*.npy")])
        }
    if not expected:
        raise ValueError(f"{case} has no output to compare")
    tolerance = AUTO_TOLERANCE if case.path.parent.name == "auto" else MAPPED_TOLERANCE
    return {"arguments": arguments, "expected": expected, "tolerance": tolerance}


def add_timed_case(kit: Path, case: Case, element: str, setup: Setup, scratch: Path) -> Record:
    """Compiles Heddle's version into the kit, and the CUDA version to an object in `scratch`."""
    name, device = name_row(case, element), setup.device
    inputs = suite.small_inputs(case) if setup.is_small else suite.full_inputs(case)
    inputs = [value.replace("f32", element) for value in inputs]
    source = scratch / f"{name}.mlir"
    source.write_text(case.path.read_text().replace("f32", element))
    program = [str(source), *tools.input_flags(*inputs)]
    compile_case(kit, program, device, scratch / f"{name}.o", kit / SPEED_FOLDER / f"{name}.so")
    if device == "cuda":
        compiler = ["nvcc", "-O3", *CUDA_CODE, "-Xcompiler=-fPIC"]
    else:
        emulation = f"-I{suite.CUDA_DIR / 'emulated'}"
        compiler = ["g++", "-O1", "-fPIC", "-fno-strict-aliasing", emulation, "-xc++"]
    if element == "f32":
        tools.run(*compiler, *suite.cuda_source(case, inputs), "-c", "-o", scratch / f"{name}.cu.o")
    return {"inputs": inputs, "has_result": "result0" in (scratch / f"{name}.h").read_text()}


def name_row(case: Case, element: str) -> str:
    return case.path.stem if element == "f32" else f"{case.path.stem}.{element}"


def add_speed_table(kit: Path, cases: Sequence[Case], setup: Setup, pool: Executor) -> Record:
    (kit / SPEED_FOLDER).mkdir()
    rows = [
        (case, element)
        for element in setup.elements
        for case in cases
        if element == "f32" or "f32" in case.header["bench"]
    ]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        records = list(
            pool.map(lambda row: add_timed_case(kit, row[0], row[1], setup, scratch), rows)
        )
        # nvcc links the CUDA runtime statically, so the other machine needs only the driver.
        linker = "nvcc" if setup.device == "cuda" else "g++"
        library = kit / SPEED_FOLDER / CUDA_VERSIONS
        # Without this, a BLAS in the same process takes the place of the kernel `saxpy`.
        own_symbols = ["-Xlinker", "-Bsymbolic"]
        tools.run(linker, "-shared", *own_symbols, *sorted(scratch.glob("*.cu.o")), "-o", library)
    return {name_row(*row): record for row, record in zip(rows, records)}


def add_tensor_case(kit: Path, case: Case, setup: Setup) -> tuple[str, Record]:
    name = case.name.replace("/", "-")
    inputs = case.inputs if setup.is_small else suite.full_inputs(case)
    (kit / tensor.FOLDER).mkdir(exist_ok=True)
    shutil.copyfile(case.path, kit / tensor.FOLDER / f"{name}.mlir")
    with tempfile.TemporaryDirectory() as folder:
        code, program = Path(folder, "case.o"), [str(case.path), *tools.input_flags(*inputs)]
        for target in tensor.CHIPS:
            library = kit / tensor.FOLDER / f"{name}.{target}.so"
            compile_case(kit, [*program, f"--target={target}"], setup.device, code, library)
        has_result = "result0" in code.with_suffix(".h").read_text()
    return name, {"inputs": inputs, "has_result": has_result}


def add_compiler(kit: Path) -> None:
    """With libdevice, which a machine that has only the driver lacks."""
    compiler = (tools.BUILD_DIR / "bin" / "heddle-static").read_bytes()
    filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 2}]
    (kit / models.COMPILER).write_bytes(lzma.compress(compiler, filters=filters))
    (kit / models.LIBDEVICE).parent.mkdir(parents=True)
    shutil.copyfile(TOOLKIT / models.LIBDEVICE, kit / models.LIBDEVICE)


def add_package(kit: Path) -> None:
    """The Python package, less its compiler, which the kit has already."""
    folder, unwanted = kit / backend.PACKAGES, shutil.ignore_patterns("heddle", "__pycache__")
    shutil.copytree(tools.BUILD_DIR / "python" / "heddle", folder / "heddle", ignore=unwanted)
    tools.run("strip", *folder.glob("heddle/*.so"))
    (record,) = (tools.BUILD_DIR / "python").glob("heddle-*.dist-info")
    shutil.copytree(record, folder / record.name)
    wanted = f"nanobind-backend=={importlib.metadata.version('nanobind-backend')}"
    with tempfile.TemporaryDirectory() as wheels:
        for version in PYTHONS:
            flags = ["--only-binary=:all:", f"--python-version={version}", f"--dest={wheels}"]
            tools.run(sys.executable, "-m", "pip", "download", *flags, wanted)
        for wheel in Path(wheels).iterdir():
            shutil.unpack_archive(wheel, folder, "zip")


def write_kit(kit: Path, cases: Sequence[Case], setup: Setup) -> None:
    kit.mkdir()
    link_runtime(kit)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        packing = pool.submit(add_compiler, kit) if setup.models else None
        records = pool.map(lambda case: (case.name, add_case(kit, case, setup.device)), cases)
        manifest: Record = {"device": setup.device, "cases": dict(records)}
        timed = [case for case in cases if "bench" in case.header]
        manifest["speed"] = add_speed_table(kit, timed, setup, pool) if timed else {}
        manifest["tensor"] = dict(
            pool.map(lambda case: add_tensor_case(kit, case, setup), setup.tensor_cases)
        )
        manifest.update(small=setup.is_small, models=setup.models)
        if packing:
            add_package(kit)
            packing.result()
    (kit / MANIFEST).write_text(json.dumps(manifest, indent=1))
    package = Path(__file__).parent
    at_home = shutil.ignore_patterns("build.py", "report.py", "run.py", "ruff.toml", "__pycache__")
    shutil.copytree(package, kit / "bench" / package.name, ignore=at_home)
    shutil.copy(package / "run.py", kit)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev gpu-kit", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--small", action="store_true", help="for an emulator of the driver")
    options = parser.parse_args()
    device, is_small = options.device, options.small or options.device == "cpu"
    kit = tools.ROOT / "gpu-kit"
    if kit.exists():
        shutil.rmtree(kit)
    cases = load_cases(*MAPPED_FOLDERS, "auto")
    whole = models.MODELS[: 1 if is_small else None]
    write_kit(kit, cases, Setup(device, is_small, ELEMENTS, whole, load_cases("tensor", "tiles")))
    size = sum(path.stat().st_size for path in kit.rglob("*"))
    print(f"gpu-kit/: {len(cases)} cases for the {device} device, {size / 2**20:.1f} MiB")
    if size >= MAX_BYTES:
        raise SystemExit(f"The kit must stay under {MAX_BYTES // 2**20} MiB.")
    print("Run it, here or on another machine, with: python3 gpu-kit/run.py")


if __name__ == "__main__":
    main()
