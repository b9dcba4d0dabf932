"""The package's cache on disk, and its search for NVIDIA's wheels."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from calling import add, identity, random
from numpy.testing import assert_array_equal

from scripts import tools

pytestmark = pytest.mark.links


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HEDDLE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def list_entries(folder):
    """An entry that is written again gets another inode."""
    return {path.name: path.stat().st_ino for path in folder.iterdir()}


def verify(heddle, op="arith.addf", formula=np.add, size=8, **options):
    a, b = random(size), random(size, seed=1)
    assert_array_equal(heddle.compile(add(op=op), device="cpu", **options)(a, b), formula(a, b))


def test_only_the_same_source_shapes_options_and_target_share_an_entry(heddle, folder):
    verify(heddle)
    entries = list_entries(folder)
    verify(heddle)
    assert list_entries(folder) == entries
    subtract = {"op": "arith.subf", "formula": np.subtract}
    for change in subtract, {"size": 9}, {"fma": False}, {"target": "sm_90"}:
        verify(heddle, **change)
        assert list_entries(folder).keys() > entries.keys(), change
        entries = list_entries(folder)


def test_another_compiler_shares_none(heddle, folder, tmp_path, monkeypatch):
    verify(heddle)
    count, other = len(list_entries(folder)), tmp_path / "heddle"
    other.write_text(f'#!/bin/sh\nexec "{tools.HEDDLE}" "$@"\n')
    other.chmod(0o755)
    monkeypatch.setattr(heddle._toolkit, "EXECUTABLE", other)
    verify(heddle)
    assert len(list_entries(folder)) == 2 * count


@pytest.mark.parametrize(
    "damage",
    [lambda own, _: own[:-1], lambda own, _: own[:99] + b"?" + own[100:], lambda _, other: other],
    ids=["cut short", "one byte changed", "another entry"],
)
def test_a_damaged_entry_is_replaced(heddle, folder, damage):
    verify(heddle)
    sound = {path: path.read_bytes() for path in folder.iterdir()}
    for path, other in zip(sound, reversed(sound.values()), strict=True):
        path.write_bytes(damage(sound[path], other))
    verify(heddle)
    assert {path: path.read_bytes() for path in folder.iterdir()} == sound


def test_a_warning_comes_again_from_the_cache(heddle, folder):
    schedule = """module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
        transform.debug.emit_remark_at %root, "look here" : !transform.any_op
        transform.yield
      }
    }"""
    for _ in range(2):
        with pytest.warns(heddle.CompileWarning, match="look here"):
            heddle.compile(identity("i32"), schedule=schedule, device="cpu")


def test_the_entries_used_longest_ago_go_and_other_files_stay(heddle, folder, monkeypatch):
    monkeypatch.setenv("HEDDLE_CACHE_MIB", "1")
    folder.mkdir()
    (folder / "notes.txt").write_bytes(bytes(2 << 20))

    def is_made(key):
        made = []
        heddle._cache.fetch([key], lambda: made.append(key) or ({}, bytes(400_000)))
        return bool(made)

    assert [is_made(key) for key in (b"a", b"b", b"a", b"c")] == [True, True, False, True]
    assert [is_made(key) for key in (b"a", b"c", b"b")] == [False, False, True]
    assert len(list_entries(folder)) == 3 and (folder / "notes.txt").exists()


def test_writers_at_once_never_give_a_reader_a_wrong_entry(folder):
    script = """
from heddle._cache import fetch
for turn in range(300):
    entry = {"key": turn % 7}, bytes([turn % 7]) * 300_000
    assert fetch([bytes([turn % 7])], lambda: entry) == entry
"""
    env = {"PYTHONPATH": str(tools.BUILD_DIR / "python"), "HEDDLE_CACHE_MIB": "1"}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: tools.run(sys.executable, "-c", script, env=env), range(4)))
    assert 0 < sum(path.stat().st_size for path in folder.iterdir()) <= 1 << 20


def test_a_cache_that_is_off_or_unusable_costs_only_time(heddle, folder, monkeypatch):
    monkeypatch.setenv("HEDDLE_CACHE_MIB", "0")
    verify(heddle)
    assert not folder.exists()
    monkeypatch.setenv("HEDDLE_CACHE_MIB", "lots")
    with pytest.raises(heddle.ArgumentError, match="HEDDLE_CACHE_MIB"):
        verify(heddle)
    monkeypatch.delenv("HEDDLE_CACHE_MIB")
    folder.touch()
    verify(heddle)
    # As in a container whose user has no name.
    for name in "HEDDLE_CACHE_DIR", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    verify(heddle)


def test_nvidias_wheels_are_the_toolkit_unless_another_is_named(heddle, tmp_path, monkeypatch):
    wheels = tmp_path / "nvidia" / "cu13"
    (wheels / "nvvm" / "libdevice").mkdir(parents=True)
    (wheels / "nvvm" / "libdevice" / "libdevice.10.bc").touch()
    monkeypatch.syspath_prepend(tmp_path)
    for name in "CUDA_ROOT", "CUDA_HOME", "CUDA_PATH":
        monkeypatch.delenv(name, raising=False)
    assert heddle._toolkit.get_environment()["CUDA_HOME"] == str(wheels)
    monkeypatch.setenv("CUDA_HOME", "/other")
    assert heddle._toolkit.get_environment()["CUDA_HOME"] == "/other"
