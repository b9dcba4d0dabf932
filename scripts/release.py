"""./dev release-check: makes the .deb, the wheel and a FetchContent build, and uses each.

The .deb packs the build folder. The other two are built from a clone of HEAD.
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from scripts import manual, tools

SAXPY = tools.ROOT / "examples" / "c" / "saxpy.mlir"
SOFTMAX = tools.ROOT / "examples" / "softmax.mlir"
TOOLCHAIN = {
    "CC": "clang-22",
    "CXX": "clang++-22",
    "LDFLAGS": "-fuse-ld=lld",
    "CMAKE_GENERATOR": "Ninja",
}
BUILD_SECONDS = 3600
MAX_WHEEL_BYTES = 80_000_000
SYSTEM_LIBRARIES = {"ld-linux-x86-64", "libc", "libgcc_s", "libm", "libstdc++"}
# The exponential needs libdevice, and the cubin needs ptxas.
USE_BACK_ENDS = """\
$ heddle compile {0} -i 8x100xf32 --emit=cubin -o softmax.cubin
$ heddle compile reverse.mlir --target=gfx942 --emit=isa
...s_barrier...
"""
# The system may have a toolkit too, which must not be the one that did the work.
LOSE_PTXAS = """\
$ python -c 'import glob, os; os.remove(*glob.glob("lib/*/site-packages/nvidia/cu13/bin/ptxas"))'
$ heddle compile reverse.mlir --emit=cubin -o reverse.cubin
...ptxas is not at .../site-packages/nvidia/cu13/bin/ptxas...
$ echo $?
2
"""
USE_PACKAGE = """
import pathlib, sys
import heddle, numpy as np
from importlib.metadata import entry_points

assert pathlib.Path(heddle.__file__).is_relative_to(sys.prefix), heddle.__file__
for name in "py.typed", "_native.pyi":
    assert pathlib.Path(heddle.__file__).with_name(name).exists(), name
assert entry_points(group="torch_dynamo_backends").names == {"heddle"}
assert pathlib.Path(heddle.__file__).with_name("torch").joinpath("_ops", "views.py").exists()
x, y = np.arange(1003, dtype=np.float32), np.ones(1003, np.float32)
heddle.compile(pathlib.Path(sys.argv[1]), device="cpu")(2.0, x, y)
np.testing.assert_array_equal(y, 2 * x + 1)
"""


def build_example(source: Path, folder: Path, target: str, *definitions: str) -> Path:
    """Builds one executable of a CMake project, and returns it."""
    tools.run("cmake", "-S", source, "-B", folder, *definitions, env=TOOLCHAIN)
    tools.run("cmake", "--build", folder, "--target", target, timeout=BUILD_SECONDS)
    return folder / target


def verify_saxpy(heddle: Path, program: Path, folder: Path) -> None:
    """Runs saxpy.mlir, or a mapping of it, with the given command."""
    x = np.arange(1003, dtype=np.float32)
    np.save(folder / "x.npy", x)
    inputs = tools.input_flags(2, folder / "x.npy", folder / "x.npy")
    tools.run(heddle, "run", program, *inputs, "--device=cpu", "--output-dir", folder)
    np.testing.assert_array_equal(np.load(folder / "arg2.npy"), 3 * x)


def verify_mapper(heddle: Path, folder: Path, *command: tools.Argument) -> None:
    """The command, given saxpy.mlir, must print a kernel that computes the same."""
    mapped = tools.run(*command, SAXPY).stdout
    # `heddle run` would map whatever the command had left.
    if "gpu.launch" not in mapped or "scf.forall" in mapped or "linalg." in mapped:
        raise tools.ToolError(f"{command[0]} did not map the program:\n{mapped}")
    (folder / "mapped.mlir").write_text(mapped)
    verify_saxpy(heddle, folder / "mapped.mlir", folder)


def verify_commands(prefix: Path, folder: Path) -> None:
    heddle = prefix / "bin" / "heddle"
    (plugin,) = prefix.rglob("HeddlePlugin.so")
    pipeline = "--pass-pipeline=builtin.module(heddle-schedule,heddle-map)"
    verify_saxpy(heddle, SAXPY, folder)
    verify_mapper(heddle, folder, prefix / "bin" / "heddle-opt", pipeline)
    verify_mapper(heddle, folder, tools.MLIR_OPT, f"--load-dialect-plugin={plugin}", pipeline)


def verify_c_example(prefix: Path, folder: Path, *definitions: str) -> None:
    (source,) = prefix.glob("share/doc/*/examples/c")
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DDEVICE=cpu", *definitions]
    output = tools.run(build_example(source, folder / "c", "saxpy", *flags)).stdout
    np.testing.assert_equal(output, f"y[1002] = {3 * 1002}, sum = {3 * sum(range(1003))}\n")


def verify_compiler_example(prefix: Path, folder: Path) -> None:
    (source,) = prefix.glob("share/doc/*/examples/compiler")
    flag = f"-DCMAKE_PREFIX_PATH={prefix}"
    compiler = build_example(source, folder / "compiler", "tiny-compiler", flag)
    verify_mapper(prefix / "bin" / "heddle", folder, compiler)


def check_deb(folder: Path) -> None:
    tools.run("cpack", "--config", tools.BUILD_DIR / "CPackConfig.cmake", "-B", folder)
    (deb,) = folder.glob("*.deb")
    depends = tools.run("dpkg-deb", "--field", deb, "Depends").stdout
    if "libmlir-22" not in depends:
        raise tools.ToolError(f"{deb.name} does not depend on MLIR: {depends}")
    tools.run("dpkg-deb", "-x", deb, folder / "root")
    for verify in verify_commands, verify_c_example, verify_compiler_example:
        verify(folder / "root" / "usr", folder)


def verify_standing_alone(wheel: Path, package: Path) -> None:
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB", flush=True)
    if wheel.stat().st_size >= MAX_WHEEL_BYTES:
        raise tools.ToolError(f"{wheel.name} must stay under {MAX_WHEEL_BYTES} bytes")
    headers = tools.run("objdump", "-p", package / "heddle", *package.glob("*.so")).stdout
    if foreign := set(re.findall(r"NEEDED +([\w+-]+)", headers)) - SYSTEM_LIBRARIES:
        raise tools.ToolError(f"{wheel.name} needs {foreign}")
    glibc = max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers)))
    if f"glibc 2.{glibc} " not in (tools.ROOT / "docs" / "install.md").read_text():
        raise tools.ToolError(f"docs/install.md must say that the wheel needs glibc 2.{glibc}")


def verify_package(commands: Path, folder: Path) -> None:
    """With nothing of the system's on the path, and so with the toolkit of the `cuda` extra."""
    env = {"PATH": str(commands), "HEDDLE_CACHE_MIB": "0"}
    example = (tools.ROOT / "README.md").read_text().partition("## Map a loop nest")[2]
    manual.run_page(example.partition("\n## ")[0], folder, env)
    manual.run_session(USE_BACK_ENDS.format(SOFTMAX), folder, env)
    tools.run(commands / "python", "-I", "-c", USE_PACKAGE, SAXPY, env=env)
    verify_saxpy(commands / "heddle", SAXPY, folder)
    manual.run_session(LOSE_PTXAS, folder, env)


def check_wheel(folder: Path, clone: Path, commit: str) -> None:
    def install(name: str, requirement: str) -> Path:
        tools.run(sys.executable, "-m", "venv", folder / name)
        pip = folder / name / "bin" / "pip"
        tools.run(pip, "install", requirement, env=env, timeout=BUILD_SECONDS)
        verify_package(pip.parent, folder / name)
        return pip

    # Debian's pip takes no URL without a host.
    url = f"git+file://localhost{clone}@{commit}"
    env = TOOLCHAIN | {"PIP_CACHE_DIR": f"{folder}/cache"}
    pip = install("from-url", f"heddle[cuda] @ {url}")
    # pip has kept the wheel of that commit.
    make = "wheel", "--no-deps", f"--wheel-dir={folder}", f"heddle @ {url}"
    tools.run(pip, *make, env=env, timeout=BUILD_SECONDS)
    (wheel,) = folder.glob("*.whl")
    install("from-wheel", f"{wheel}[cuda]")
    verify_standing_alone(wheel, *folder.glob("from-wheel/lib/*/site-packages/heddle"))


def check_fetch_content(folder: Path, clone: Path, commit: str) -> None:
    flags = [f"-DHEDDLE_GIT_URL={clone.as_uri()}", f"-DHEDDLE_GIT_TAG={commit}"]
    compiler = build_example(clone / "examples" / "compiler", folder, "tiny-compiler", *flags)
    verify_mapper(tools.HEDDLE, folder, compiler)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="heddle-release-") as name:
        folder, clone = Path(name), Path(name) / "clone"
        commit = tools.run("git", "-C", tools.ROOT, "rev-parse", "HEAD").stdout.strip()
        tools.run("git", "clone", tools.ROOT, clone)
        print("Checking the .deb", flush=True)
        check_deb(folder / "deb")
        print(f"Checking the wheel of {commit}, which takes a full build", flush=True)
        check_wheel(folder / "wheel", clone, commit)
        print("Checking FetchContent, which takes another", flush=True)
        check_fetch_content(folder / "fetch", clone, commit)
    print("All three work.")


if __name__ == "__main__":
    main()
