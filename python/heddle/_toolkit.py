"""Where the package's own `heddle` is, and what it is told of NVIDIA's toolkit."""

import os
import sys
from pathlib import Path

EXECUTABLE = Path(__file__).with_name("heddle")

_VARIABLES = "CUDA_ROOT", "CUDA_HOME", "CUDA_PATH"
_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"


def get_environment() -> dict[str, str]:
    """Ours, with the wheels of `heddle[cuda]` as the toolkit unless it names another."""
    # PyTorch's wheels fill the same folder, but bring no libdevice.
    folders = [Path(entry, "nvidia", "cu13").absolute() for entry in sys.path]
    wheels = next((folder for folder in folders if (folder / _LIBDEVICE).exists()), None)
    if wheels is None or any(os.environ.get(name) for name in _VARIABLES):
        return dict(os.environ)
    return {**os.environ, "CUDA_HOME": str(wheels)}


def identify() -> str:
    """Differs for compilers that may answer differently, even under one version number."""
    status, environment = EXECUTABLE.stat(), get_environment()
    toolkit = [environment.get(name) for name in _VARIABLES]
    return repr((status.st_size, status.st_mtime_ns, toolkit))
