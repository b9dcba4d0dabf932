"""What `cmake --install` delivers must work wherever it is moved to, without the checkout."""

import re

import pytest

from scripts import release, tools

pytestmark = pytest.mark.links


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    tools.run("cmake", "--install", tools.BUILD_DIR, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved prefix")


def test_package_names_no_folder_that_may_be_gone(prefix):
    files = list(prefix.rglob("*.cmake"))
    assert "HeddleConfig.cmake" in [file.name for file in files]
    for file in files:
        for folder in tools.ROOT, tools.BUILD_DIR, prefix.parent:
            assert f"{folder}/" not in file.read_text(), file


@pytest.mark.parametrize("name", ["heddle", "heddle-opt", "HeddlePlugin.so"])
def test_binary_looks_for_libraries_only_in_llvm(prefix, name):
    (binary,) = [path for path in prefix.rglob(name) if path.is_file()]
    table = tools.run(tools.LLVM_BIN / "llvm-readelf", "--dynamic", binary).stdout
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", table)
    assert any("MLIR" in library for library in needed)
    assert not any("Heddle" in library or "/" in library for library in needed)
    paths = re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", table)
    assert set(paths) <= {str(tools.LLVM_BIN.parent / "lib")}


def test_headers_include_only_what_is_installed(prefix):
    text = "".join(header.read_text() for header in (prefix / "include").rglob("*.h"))
    included = set(re.findall(r'#include [<"](heddle/.*)[">]', text))
    assert "heddle/IR/Ops.h.inc" in included
    assert [name for name in included if not (prefix / "include" / name).exists()] == []


def test_commands_and_plugin_work(prefix, tmp_path):
    release.verify_commands(prefix, tmp_path)


def test_c_example_needs_no_mlir(prefix, tmp_path):
    release.verify_c_example(prefix, tmp_path, "-DCMAKE_DISABLE_FIND_PACKAGE_MLIR=ON")


def test_compiler_example(prefix, tmp_path):
    release.verify_compiler_example(prefix, tmp_path)
