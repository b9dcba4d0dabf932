import functools
import importlib
import sys
from pathlib import Path

import pytest
from checking import Checker
from hosting import build_library
from mocking import Driver, build_driver
from running import Runner

from scripts import tools
from scripts.cases import Case

PROGRAMS = Path(__file__).with_name("programs")


def pytest_sessionstart():
    if not tools.HEDDLE.exists():
        raise pytest.UsageError(f"{tools.HEDDLE} is missing: run ./dev build")


def pytest_make_parametrize_id(val):
    return val.name if isinstance(val, Case) else None


@pytest.fixture
def check(tmp_path):
    return Checker(tmp_path)


@pytest.fixture
def run(tmp_path, device):
    return Runner(tmp_path, device)


@pytest.fixture(scope="session")
def heddle():
    """The Python package. It is imported this late because not every build has it."""
    sys.path.insert(0, str(tools.BUILD_DIR / "python"))
    return importlib.import_module("heddle")


@pytest.fixture(scope="session")
def mock_library(tmp_path_factory):
    return build_driver("mock_cuda.c", tmp_path_factory.mktemp("driver"))


@pytest.fixture
def driver(mock_library, tmp_path):
    return Driver(mock_library, tmp_path)


@pytest.fixture
def without_driver(tmp_path):
    """An environment in which the CUDA driver cannot be loaded, even where one is installed."""
    (tmp_path / "libcuda.so.1").touch()
    return {"LD_LIBRARY_PATH": str(tmp_path)}


@pytest.fixture(scope="session")
def link_program(tmp_path_factory):
    """Builds programs/NAME.mlir and NAME.c into an executable, as a user would.

    With `is_stored`, the object is the one in programs/objects_1, which the first release compiled.
    """

    @functools.cache
    def link(name, device, *flags, is_stored=False):
        folder = tmp_path_factory.mktemp(name)
        kernel, main, program = folder / "kernel.o", folder / "main.o", folder / name
        source = PROGRAMS / f"{name}.mlir"
        tools.heddle("compile", source, *flags, "--emit=object", "--device", device, "-o", kernel)
        if is_stored:
            kernel = PROGRAMS / "objects_1" / f"{name}_{device}.o"
        strict_c = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
        setup = [
            f"-DDEVICE=HeddleDevice{device.title()}",
            "-I",
            folder,
            "-I",
            tools.RUNTIME_INCLUDE,
        ]
        tools.run("gcc", *strict_c, *setup, "-c", PROGRAMS / f"{name}.c", "-o", main)
        tools.run("g++", main, kernel, tools.RUNTIME_LIBRARY, "-pthread", "-ldl", "-o", program)
        return program

    return link


@pytest.fixture(scope="session")
def layers_library(tmp_path_factory):
    return functools.cache(lambda device: build_library(tmp_path_factory.mktemp("layers"), device))
