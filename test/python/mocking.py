"""Runs commands against a mock of the CUDA driver."""

from pathlib import Path

from scripts.tools import run


def build_driver(source, folder):
    library = folder / "libcuda.so.1"
    source = Path(__file__).with_name(source)
    run("gcc", "-Wall", "-Werror", "-shared", "-fPIC", source, "-o", library)
    return library


class Driver:
    """Runs commands with the mock as their driver, and keeps the last one's calls."""

    def __init__(self, library, folder):
        self.log, self.ptx = folder / "calls.txt", folder / "loaded.ptx"
        self.env = {
            "LD_LIBRARY_PATH": str(library.parent),
            "MOCK_CUDA_LOG": str(self.log),
            "MOCK_CUDA_PTX": str(self.ptx),
        }

    def run(self, *command, fail_at=0, status=0, **settings):
        self.log.write_text("")
        settings["fail_at"] = fail_at
        env = {f"MOCK_CUDA_{name.upper()}": str(value) for name, value in settings.items()}
        result = run(*command, env=self.env | env, status=status)
        self.calls = self.log.read_text().splitlines()
        self.names = [call.split()[0] for call in self.calls]
        return result

    def arguments(self, name):
        return [call.partition(" ")[2] for call in self.calls if call.split()[0] == name]

    def assert_order(self, *names):
        remaining = iter(self.names)
        assert all(name in remaining for name in names), self.calls
