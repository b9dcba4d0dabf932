"""These tests need PyTorch, and so run by `./dev test-torch` alone.

With `--device cuda`, those marked `on_device` run on the CUDA driver at hand, which may be an
emulator. PyTorch then gets a runtime that can only move data, and eager runs on the CPU.
"""

import ctypes
import tempfile
from pathlib import Path

import pytest

from bench.drivers import build_thin_runtime


def pytest_configure(config):
    if config.getoption("device") == "cuda":
        with tempfile.TemporaryDirectory() as folder:
            # Before PyTorch is imported, and so finds its own.
            for library in reversed(build_thin_runtime(Path(folder))["LD_PRELOAD"].split()):
                ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    # A fallback, or work that stays on the host, fails any test that does not expect it.
    config.addinivalue_line("filterwarnings", "error::heddle.CompileWarning")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("pretrained"):
        items[:] = [item for item in items if not item.get_closest_marker("pretrained")]


@pytest.fixture(autouse=True)
def fresh_start():
    import torch

    torch._dynamo.reset()
    torch.manual_seed(0)
    # Eager, on the CPU, has none.
    torch.backends.cudnn.allow_tf32 = False
