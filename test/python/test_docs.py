"""Runs the examples in README.md and docs/, and follows their links.

The commands of each page get an empty folder with a copy of examples/. Its `pycon` blocks make one
doctest, and test/pytorch runs its `python` blocks.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from bench import chart
from scripts import reference, tools
from scripts.manual import BLOCK, run_page

PAGES = [tools.ROOT / "README.md", *sorted((tools.ROOT / "docs").glob("*.md"))]
# What cmake/Install.cmake installs of the manual. A link to anything else is dead there.
INSTALLED = [tools.ROOT / name for name in ("README.md", "docs", "examples")]


def list_pages(language):
    """The pages with such blocks, marked if the blocks need what only a full build has."""
    for page in PAGES:
        blocks = [text for kind, text in BLOCK.findall(page.read_text()) if kind == language]
        links = re.search("HeddleRuntime|HeddlePlugin|import heddle", "".join(blocks))
        if blocks:
            yield pytest.param(page, marks=[pytest.mark.links] if links else [], id=page.name)


@pytest.mark.parametrize("page", list(list_pages("console")))
def test_commands_print_what_the_page_shows(page, tmp_path, without_driver):
    folder = tmp_path / "checkout"
    shutil.copytree(tools.ROOT / "examples", folder / "examples")
    (folder / "build").symlink_to(tools.BUILD_DIR)
    (folder / "runtime").symlink_to(tools.ROOT / "runtime")
    path = [tools.HEDDLE.parent, tools.LLVM_BIN, Path(sys.executable).parent]
    env = {**os.environ, **without_driver, "HEDDLE": str(folder)}
    env["PATH"] = os.pathsep.join([*map(str, path), env["PATH"]])
    run_page(page.read_text(), folder, env)


@pytest.mark.parametrize("page", list(list_pages("pycon")))
def test_python_prints_what_the_page_shows(page, tmp_path, without_driver, monkeypatch):
    blocks = [text for kind, text in BLOCK.findall(page.read_text()) if kind == "pycon"]
    (tmp_path / "page.txt").write_text("\n".join(blocks))
    monkeypatch.chdir(tools.ROOT)
    env = {**without_driver, "PYTHONPATH": str(tools.BUILD_DIR / "python")}
    tools.run(sys.executable, "-m", "doctest", "-o", "ELLIPSIS", tmp_path / "page.txt", env=env)


def read_prose(page):
    return BLOCK.sub("", page.read_text())


def list_links(page):
    return re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", read_prose(page))


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_relative_links_resolve():
    for page in PAGES:
        for path, anchor in list_links(page):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in list_anchors(target), f"{page.name}: {path}#{anchor}"


def test_links_stay_within_what_is_installed():
    for page in PAGES:
        for path, _ in list_links(page):
            target = (page.parent / path).resolve() if path else page
            assert any(map(target.is_relative_to, INSTALLED)), f"{page.name} links to {path}"


def test_readme_links_to_every_page():
    linked = {tools.ROOT / path for path, _ in list_links(PAGES[0])}
    assert set(PAGES[1:]) <= linked


def test_reference_is_up_to_date():
    assert reference.PAGE.read_text() == reference.generate(), "run python -m scripts.reference"


def test_chart_is_up_to_date():
    assert chart.CHART.read_text() == chart.generate(), "run python -m bench.chart"


@pytest.mark.parametrize("command", ["map", "compile", "run", "check", "explain", "bench"])
def test_command_page_names_every_flag(command):
    flags = set(re.findall(r"^  (--?[a-z][a-z\d-]*)", tools.heddle(command, "--help").stdout, re.M))
    page = (tools.ROOT / "docs" / "command.md").read_text()
    assert "--input" in flags
    assert flags - {"--help-list"} <= set(re.findall(r"`(--?[a-z][a-z\d-]*)", page))


def test_demo_verifies_and_checks_its_kernel():
    output = tools.run(sys.executable, "-m", "scripts.demo", env={"PYTHONPATH": str(tools.ROOT)})
    assert re.search(r"^launch: .*^Verified: .*^ok: no findings", output.stdout, re.M | re.S)
