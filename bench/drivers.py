"""Stand-ins for NVIDIA's libraries. Each function returns the environment that selects its own."""

import os
from pathlib import Path

from scripts import tools

PROGRAMS = Path(__file__).with_name("programs")
_COMPILE = "gcc", "-O2", "-shared", "-fPIC"


def build_idle_driver(folder: Path) -> dict[str, str]:
    tools.run(*_COMPILE, PROGRAMS / "idle_driver.c", "-o", folder / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": str(folder), "TRITON_LIBCUDA_PATH": str(folder)}


def build_thin_runtime(folder: Path) -> dict[str, str]:
    """With it, PyTorch keeps CUDA tensors on whichever driver the loader finds."""
    library, headers = folder / "thin_runtime.so", Path(os.environ["CUDA_HOME"], "include")
    tools.run(*_COMPILE, "-I", headers, PROGRAMS / "thin_runtime.c", "-o", library)
    return {"LD_PRELOAD": f"{library} libcuda.so.1"}
