"""`heddle explain`: what it says as text, as JSON and as a page."""

import json
import re
from html.parser import HTMLParser

import pytest
from checking import line_of

from scripts import tools
from scripts.cases import CASES_DIR, MAPPED_FOLDERS, load_cases, read_case

# Each block reverses a row, through a tile.
REVERSE = """!rows = memref<6x96xi32>
func.func @main(%a: !rows, %b: !rows) {
  scf.forall (%row) in (6) {
    %tile = memref.alloc() : memref<96xi32>
    scf.forall (%i) in (96) {
      %v = memref.load %a[%row, %i] : !rows
      memref.store %v, %tile[%i] : memref<96xi32>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%j) in (96) {
      %k = affine.apply affine_map<(j) -> (95 - j)>(%j)
      %w = memref.load %tile[%k] : memref<96xi32>
      memref.store %w, %b[%row, %j] : !rows
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
"""
# Only an overlap of the two arguments could make these loops meet.
TWO_FILLS = """func.func @main(%a: memref<64xindex>, %b: memref<64xindex>) {
  scf.forall (%block) in (1) {
    scf.forall (%i) in (64) {
      memref.store %i, %a[%i] : memref<64xindex>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%j) in (64) {
      memref.store %j, %b[%j] : memref<64xindex>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
"""
# One warp goes down a column of global memory, and then down one bank of a tile.
COLUMNS = """!tile = memref<1024xi32>
func.func @main(%a: memref<32x8xi32>, %b: memref<32xi32>) {
  %c0 = arith.constant 0 : index
  scf.forall (%block) in (1) {
    %tile = memref.alloc() : !tile
    scf.forall (%i) in (32) {
      %k = affine.apply affine_map<(i) -> (i * 32)>(%i)
      %v = memref.load %a[%i, %c0] : memref<32x8xi32>
      memref.store %v, %tile[%k] : !tile
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%j) in (32) {
      %w = memref.load %tile[%c0] : !tile
      memref.store %w, %b[%j] : memref<32xi32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
"""
ROWS = tools.input_flags("6x96xi32", "6x96xi32")


def scheduled(program, options):
    return f"""{program}!op = !transform.any_op
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%root: !op {{transform.readonly}}) {{
    %f = transform.structured.match ops{{["func.func"]}} in %root : (!op) -> !op
    transform.heddle.map_forall %f generate_gpu_launch {options} : (!op) -> !op
    transform.yield
  }}
}}
"""


class Page(HTMLParser):
    """The tags of a page, and its tables as rows of (attributes, text) cells."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.tables, self.text = set(), set(), [], ""
        self.cell = None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag == "td":
            self.cell = {**dict(attrs), "text": ""}
            self.tables[-1][-1].append(self.cell)

    def handle_endtag(self, tag):
        if tag == "td":
            self.cell = None

    def handle_data(self, data):
        self.text += data
        if self.cell:
            self.cell["text"] += data


class Explainer:
    def __init__(self, folder):
        self.source, self.html = folder / "program.mlir", folder / "page.html"

    def text(self, program, *flags, env=None):
        self.source.write_text(program)
        return tools.heddle("explain", self.source, *flags, env=env).stdout

    def report(self, program, *flags, env=None):
        return json.loads(self.text(program, "--json", *flags, env=env))

    def kernel(self, program, *flags):
        (kernel,) = self.report(program, *flags)["kernels"]
        return kernel

    def page(self, program, *flags):
        self.text(program, "--html", self.html, *flags)
        return Page(self.html.read_text())


@pytest.fixture
def explain(tmp_path):
    return Explainer(tmp_path)


def test_inferred_sizes_and_why(explain):
    kernel = explain.kernel(REVERSE)
    assert (kernel["grid"], kernel["block"]) == ([6, 1, 1], [96, 1, 1])
    assert "iterations" in kernel["grid_reason"] and "most threads" in kernel["block_reason"]


def test_given_sizes_and_why(explain):
    kernel = explain.kernel(scheduled(REVERSE, "grid_dims = [4] block_dims = [32, 2]"))
    assert (kernel["grid"], kernel["block"]) == ([4, 1, 1], [32, 2, 1])
    assert "grid_dims" in kernel["grid_reason"] and "block_dims" in kernel["block_reason"]


@pytest.mark.parametrize(
    ("threads", "each", "idle"), [(96, 1, 0), (128, 1, 0.25), (32, 3, 0), (40, 3, 0.2)]
)
def test_workers_iterations_and_idle_share(explain, threads, each, idle):
    blocks, first, second = explain.kernel(scheduled(REVERSE, f"block_dims = [{threads}]"))["loops"]
    assert (blocks["level"], blocks["workers"], blocks["idle_share"]) == ("block", 6, 0)
    for loop, start in [(first, "(%i) in"), (second, "(%j) in")]:
        assert (loop["level"], loop["line"]) == ("thread", line_of(REVERSE, start))
        assert (loop["iterations"], loop["workers"]) == (96, threads)
        assert loop["iterations_per_worker"] == each
        assert loop["idle_share"] == pytest.approx(idle)


def test_sizes_of_run_time_are_not_guessed(explain):
    program = REVERSE.replace("%b: !rows", "%b: !rows, %n: index").replace("in (6)", "in (%n)")
    kernel = explain.kernel(program)
    assert kernel["grid"] == [None, 1, 1] and kernel["loops"][0]["iterations"] is None
    assert "grid ? x 1 x 1" in explain.text(program)


def test_barrier_has_both_lines_and_the_buffer(explain):
    (barrier,) = explain.kernel(REVERSE)["barriers"]
    assert barrier["earlier"] == {"file": str(explain.source), "line": line_of(REVERSE, "%v, %t")}
    assert barrier["later"] == {"file": str(explain.source), "line": line_of(REVERSE, "%w =")}
    assert barrier["buffer"].endswith(f"program.mlir:{line_of(REVERSE, '%tile =')}")
    assert (barrier["scope"], barrier["remedy"]) == ("block", None)


def test_barrier_of_a_back_edge_runs_from_the_read_to_the_write(explain):
    barriers = explain.kernel(scheduled(REVERSE, "grid_dims = [2]"))["barriers"]
    write, read = line_of(REVERSE, "%v, %t"), line_of(REVERSE, "%w =")
    ends = sorted((barrier["earlier"]["line"], barrier["later"]["line"]) for barrier in barriers)
    assert ends == [(write, read), (read, write)]


def test_exchange_within_a_warp_is_a_warp_sync(explain):
    program = REVERSE.replace("95 - j", "j + 1 - (j mod 2) * 2")
    (barrier,) = explain.kernel(program, *ROWS)["barriers"]
    assert barrier["scope"] == "warp"
    assert f"warp sync: {barrier['reason']}" in explain.text(program, *ROWS)


def test_remedy_for_overlap_works(explain):
    (barrier,) = explain.kernel(TWO_FILLS)["barriers"]
    lines = line_of(TWO_FILLS, "%a[%i]"), line_of(TWO_FILLS, "%b[%j]")
    assert (barrier["earlier"]["line"], barrier["later"]["line"]) == lines
    assert "argument 0 and argument 1 may overlap" in barrier["reason"]
    assert "llvm.noalias" in barrier["remedy"] and "distinct_objects" in barrier["remedy"]
    assert barrier["remedy"] in explain.text(TWO_FILLS)
    assert barrier["remedy"] in explain.page(TWO_FILLS).text

    marked = re.sub(r"(%[ab]: memref<64xindex>)", r"\1 {llvm.noalias}", TWO_FILLS)
    assert explain.kernel(marked)["barriers"] == []


@pytest.mark.parametrize("case", load_cases(*MAPPED_FOLDERS))
def test_each_added_barrier_is_explained(case):
    mapped = tools.heddle("map", case.path, *case.input_flags).stdout
    report = json.loads(tools.heddle("explain", case.path, *case.input_flags, "--json").stdout)
    scopes = [barrier["scope"] for kernel in report["kernels"] for barrier in kernel["barriers"]]
    by_hand = re.findall(r"^\s*gpu\.barrier", case.path.read_text(), re.MULTILINE)
    assert len(report["kernels"]) == mapped.count("gpu.launch")
    assert scopes.count("block") == mapped.count("gpu.barrier") - len(by_hand)
    assert scopes.count("warp") == mapped.count("nvvm.bar.warp.sync")


def test_workgroup_bytes_and_registers_are_what_ptxas_reports(explain, tmp_path):
    kernel = explain.kernel(REVERSE)
    ptx = tmp_path / "kernel.ptx"
    tools.heddle("compile", explain.source, "--emit=ptx", "-o", ptx)
    log = tools.run("ptxas", "-v", "--gpu-name=sm_80", ptx, "-o", tmp_path / "kernel.cubin").stderr
    assert f"Used {kernel['registers']} registers" in log
    assert f" {kernel['spill_bytes']} bytes spill stores" in log
    assert kernel["workgroup_bytes"] == 96 * 4 and " 384 bytes smem" in log
    (buffer,) = kernel["buffers"]
    assert (buffer["line"], buffer["bytes"]) == (line_of(REVERSE, "%tile ="), 96 * 4)


def test_without_ptxas_only_the_registers_are_missing(explain, tmp_path):
    no_toolkit = dict.fromkeys(("CUDA_HOME", "CUDA_ROOT", "CUDA_PATH"), str(tmp_path))
    report = explain.report(REVERSE, env=no_toolkit)
    assert report["kernels"] == [
        {**explain.kernel(REVERSE), "registers": None, "spill_bytes": None}
    ]
    assert any("ptxas" in note for note in report["notes"])


def test_counters_need_inputs(explain):
    report = explain.report(COLUMNS)
    assert report["kernels"][0]["counts"] is None
    assert any("--input" in note for note in report["notes"])


def test_counters_by_source_line(explain):
    inputs = tools.input_flags("32x8xi32", "32xi32")
    lines = {line["line"]: line for line in explain.kernel(COLUMNS, *inputs)["counts"]["lines"]}
    column, bank, word, row = (line_of(COLUMNS, op) for op in ("%v =", "%v, %t", "%w =", "%w, %b"))
    assert (lines[column]["sector_efficiency"], lines[row]["sector_efficiency"]) == (4 / 32, 1)
    assert (lines[bank]["bank_conflicts"], lines[word]["bank_conflicts"]) == (31, 0)
    for text in (explain.text(COLUMNS, *inputs), explain.page(COLUMNS, *inputs).text):
        assert re.search(rf"program\.mlir:{column} .* 12\.5% +0$", text, re.MULTILINE)
        assert re.search(rf"program\.mlir:{bank} .* 31$", text, re.MULTILINE)


def test_tiled_transpose_has_no_bank_conflicts(explain):
    case = read_case(CASES_DIR / "sync" / "tiled_transpose.mlir")
    kernel = explain.kernel(case.path.read_text(), *case.input_flags)
    assert (kernel["counts"]["bank_conflicts"], kernel["counts"]["sector_efficiency"]) == (0, 1)
    assert (kernel["buffers"][0]["padding"], kernel["workgroup_bytes"]) == (1, 32 * 33 * 4)

    # A layout of the user's own is kept, which shows what the padding saves.
    fixed = case.path.read_text().replace("32x32xf32,", "32x32xf32, strided<[32, 1]>,")
    assert explain.kernel(fixed, *case.input_flags)["counts"]["bank_conflicts"] == 2 * 32 * 31


def test_text_says_what_json_does(explain):
    program = scheduled(REVERSE, "block_dims = [40]")
    kernel, text = explain.kernel(program), explain.text(program)
    for part in (
        f"grid 6 x 1 x 1: {kernel['grid_reason']}",
        f"block 40 x 1 x 1: {kernel['block_reason']}",
        "96 iterations on 40 threads, up to 3 each, 20% of threads idle",
        f"barrier: {kernel['barriers'][0]['reason']}",
        f"384 bytes of workgroup memory, {kernel['registers']} registers, 0 bytes spilled",
    ):
        assert part in text
    ends = line_of(REVERSE, "%v, %t"), line_of(REVERSE, "%w =")
    assert "program.mlir:{} and program.mlir:{}".format(*ends) in text


def test_hand_written_kernel_and_its_fault(explain):
    case = read_case(CASES_DIR / "broken" / "missing_barrier.mlir")
    report = explain.report(case.path.read_text(), *case.input_flags)
    (kernel,) = report["kernels"]
    assert (kernel["block"], kernel["workgroup_bytes"]) == ([64, 1, 1], 256)
    assert any("heddle check" in note for note in report["notes"])


def test_refused_program_leaves_no_page(explain):
    explain.source.write_text(scheduled(REVERSE, "block_dims = [2048]"))
    result = tools.heddle("explain", explain.source, "--html", explain.html, status=2)
    assert "error: block_dims" in result.stderr
    assert not explain.html.exists()


def test_page_draws_which_thread_takes_which_iteration(explain):
    _, blocks, first, second = explain.page(scheduled(REVERSE, "block_dims = [40]")).tables
    for table, iterations, workers in [(blocks, 6, 6), (first, 96, 40), (second, 96, 40)]:
        drawn = [(cell["title"], int(cell["text"])) for row in table for cell in row]
        assert drawn == [(f"iteration [{i}]", i % workers) for i in range(iterations)]


def test_page_puts_the_barrier_between_the_loops_of_the_source(explain):
    rows = [cell for _, cell in explain.page(REVERSE).tables[0]]
    (place,) = [place for place, cell in enumerate(rows) if cell["class"] == "barrier"]
    assert "scf.forall (%j)" in rows[place + 1]["text"]
    assert [cell["text"] for cell in rows[:place] + rows[place + 1 :]] == REVERSE.splitlines()


def test_page_is_self_contained(explain):
    page = explain.page(REVERSE, *ROWS)
    assert not page.tags & {"script", "link", "img", "iframe", "object", "embed"}
    assert not page.attributes & {"src", "href"}
    assert not re.search(r"url\(|@import", page.text)


def test_text_of_the_user_stays_text(explain, tmp_path):
    plain = explain.page(REVERSE, *ROWS)
    comment = "// </td></table><script>alert(1)</script> &amp; <!--"
    named = "<i title='x'>.mlir"
    program = (
        comment + "\n" + REVERSE.replace(": memref<96xi32>", f': memref<96xi32> loc("{named}":1:1)')
    )
    explain.source = tmp_path / '<u id="x">&lt;.mlir'

    page = explain.page(program, *ROWS)

    assert (page.tags, page.attributes) == (plain.tags, plain.attributes)
    assert page.tables[0][0][1]["text"] == comment
    assert named + ":1" in page.text and explain.source.name in page.text
