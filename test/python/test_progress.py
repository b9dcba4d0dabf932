"""What the command shows a person: progress on a terminal, and a short help."""

import contextlib
import functools
import json
import os
import pty
import re
import subprocess

import pytest
from running import by_hand

from scripts import tools

ENDLESS = by_hand("""%r = arith.constant 0 : i32
    scf.while : () -> () {
      %yes = arith.cmpi ult, %tx, %c64 : index
      scf.condition(%yes)
    } do {
      memref.store %v, %a[%bx, %tx] : memref<2x64xi32>
      gpu.barrier
      scf.yield
    }""")
ERASE_LINE = "\033[K"
COMMANDS = ["map", "compile", "run", "check", "explain", "bench", "tune"]


@pytest.fixture
def endless(tmp_path):
    (tmp_path / "endless.mlir").write_text(ENDLESS)
    return tmp_path / "endless.mlir"


def on_terminal(*arguments):
    """All that the command sends to a terminal."""
    screen, terminal = pty.openpty()
    sent = b""
    with subprocess.Popen([tools.HEDDLE, *arguments], stdout=terminal, stderr=terminal):
        os.close(terminal)
        # Reading fails once the process has closed its end.
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                sent += chunk
    os.close(screen)
    return sent.decode()


def left_on_screen(sent):
    """Text after a carriage return overwrites the start of its line."""

    def overwrite(old, new):
        return new.removeprefix(ERASE_LINE) if ERASE_LINE in new else new + old[len(new) :]

    return "\n".join(functools.reduce(overwrite, line.split("\r"), "") for line in sent.split("\n"))


def test_terminal_shows_progress_and_keeps_only_the_error(endless):
    sent = on_terminal("run", endless, "--device=cpu", "--timeout=3")
    assert re.search(r"running: \d+ s, block [12] of 2\r", sent)
    assert "error: " in left_on_screen(sent)
    assert not re.search(r"running|of 2", left_on_screen(sent))


def test_progress_leaves_nothing_beside_a_short_line(endless):
    sent = on_terminal("check", endless, "--json", "--timeout=3")
    assert "running: " in sent
    assert json.loads(left_on_screen(sent))["findings"][0]["kind"] == "timeout"


def test_pipe_gets_no_progress(endless):
    result = tools.heddle("run", endless, "--device=cpu", "--timeout=3", status=2)
    assert "error: " in result.stderr
    for sign in "running: ", ERASE_LINE:
        assert sign not in result.stdout + result.stderr


def test_help_lists_the_commands():
    assert re.findall(r"^  ([a-z]+) +- ", tools.heddle("--help").stdout, re.M) == sorted(COMMANDS)


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=["top", *COMMANDS])
def test_help_shows_none_of_llvms_options(command):
    def flags_of(*program):
        return set(re.findall(r"^ +--?([\w-]+)", tools.run(*program).stdout, re.M))

    stock = flags_of(tools.MLIR_OPT, "--help-hidden")
    assert len(stock) > 100
    shared = flags_of(tools.HEDDLE, *command, "--help") & stock
    assert "help" in shared
    # Heddle has options of its own by these names.
    assert shared <= {"help", "help-list", "version", "o", "json", "stop-after", "target"}
