"""Runs the commands that a page of the manual shows. Its blocks are taken in order:

- A block whose first line is `// file: NAME` is written to that file.
- In a `console` block, bash runs each `$ ` line, which must print the lines below it; `...` stands
  for any text. It must exit with 0, unless `$ echo $?` comes next and shows another status.
"""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(
    r"^\$ (?P<command>(?:.*\\\n)*.*)\n"
    r"(?P<output>(?:(?!\$ ).*\n)*)"
    r"(?:\$ echo \$\?\n(?P<status>\d+)\n)?",
    re.MULTILINE,
)


def is_shown(output: str, shown: str) -> bool:
    pieces = re.split(r"(?m)^ *\.\.\.\n|\.\.\.", shown)
    return re.fullmatch(".*".join(map(re.escape, pieces)), output, re.DOTALL) is not None


def run_session(session: str, folder: Path, env: Mapping[str, str]) -> None:
    assert session.startswith("$ ")
    for step in COMMAND.finditer(session):
        result = subprocess.run(
            ["/bin/bash", "-o", "pipefail", "-c", step["command"]],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        seen = f"$ {step['command']}\n{result.stdout}"
        assert is_shown(result.stdout, step["output"]), seen
        assert result.returncode == int(step["status"] or 0), seen


def run_page(page: str, folder: Path, env: Mapping[str, str]) -> None:
    for language, text in BLOCK.findall(page):
        if file := re.match(r"// file: (\S+)\n", text):
            (folder / file[1]).write_text(text)
        elif language == "console":
            run_session(text, folder, env)
