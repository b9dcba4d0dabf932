"""pytest looks here for options before it knows which arguments are paths."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "cuda"], default="cpu")
    parser.addoption("--pretrained", action="store_true", help="also download and run whole models")


def pytest_collection_modifyitems(config, items):
    if config.getoption("device") == "cuda":
        items[:] = [item for item in items if item.get_closest_marker("on_device")]


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("device")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """No test sees what another run has compiled, or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEDDLE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
