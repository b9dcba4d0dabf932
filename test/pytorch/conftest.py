"""These tests need PyTorch, and so run by `./dev test-torch` alone."""

import pytest
import torch


@pytest.fixture(autouse=True)
def fresh_start():
    torch._dynamo.reset()
    torch.manual_seed(0)


def pytest_configure(config):
    # A fallback, or work that stays on the host, fails any test that does not expect it.
    config.addinivalue_line("filterwarnings", "error::heddle.CompileWarning")
