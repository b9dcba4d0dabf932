"""pytest looks here for options before it knows which arguments are paths."""


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "cuda"], default="cpu")
