"""The schedule of a program: its style and the launch sizes that it asks for."""

from dataclasses import dataclass
from math import prod

from fuzz.choices import Choices
from fuzz.writer import Writer

Sizes = tuple[int, ...]

BLOCKS: list[Sizes] = [
    (32, 1, 1),
    (1, 1, 1),
    (7, 1, 1),
    (4, 3, 2),
    (8, 8, 1),
    (48, 1, 1),
    (64, 1, 1),
    (64, 1, 1),
    (32, 3, 1),
    (12, 11, 1),
    (128, 1, 1),
    (32, 2, 2),
    (16, 4, 4),
    (64, 4, 1),
    (300, 1, 1),
]
GRIDS: list[Sizes] = [(1, 1, 1), (2, 1, 1), (4, 1, 1), (7, 1, 1), (2, 3, 1), (3, 2, 2)]
BASES: list[Sizes] = [(1,), (2,), (3,), (2, 2), (1, 2, 2), (5, 3), (8, 4), (11, 3, 4)]
# What each safeguard is turned off by, to show that its absence is noticed.
SABOTAGE = {"guards": "unguarded", "barriers": "sync_after_distribute = false"}
HANDLES = {
    "function": 'ops{["func.func"]} attributes {sym_name = "main"}',
    "launch": 'ops{["gpu.launch"]}',
    "loop": 'ops{["scf.forall"]} attributes {outermost}',
}
TYPE = ": (!transform.any_op) -> !transform.any_op"


@dataclass(frozen=True)
class Schedule:
    style: str
    handle: str
    # Whether only the second of the two ops is used.
    threads_only: bool
    # The block of launches that have several threads, and perhaps of all.
    block: Sizes
    gives_block: bool
    grid: Sizes
    warp_size: int
    # The other clauses of the op that maps threads.
    clauses: tuple[str, ...]

    @property
    def has_two_steps(self) -> bool:
        return self.style in ("upstream", "heddle") and not self.threads_only

    def text(self) -> str:
        if self.style == "no":
            return ""
        blocks = [] if self.handle == "launch" else ["generate_gpu_launch"]
        blocks += [f"grid_dims = {list(self.grid)}"] if self.grid else []
        threads = [f"block_dims = {list(self.block)}"] if self.gives_block else []
        threads += self.clauses
        dialect = "gpu" if self.style == "upstream" else "heddle"
        steps = [("map_nested_forall_to_threads", threads)]
        if self.style == "map_forall":
            steps = [("map_forall", blocks + threads)]
        elif self.has_two_steps:
            steps.insert(0, ("map_forall_to_blocks", blocks))
        ops = [f"%h0 = transform.structured.match {HANDLES[self.handle]} in %root"]
        ops += [
            " ".join([f"%h{step + 1} = transform.{dialect}.{op} %h{step}", *clauses])
            for step, (op, clauses) in enumerate(steps)
        ]
        return (
            "\nmodule attributes {transform.with_named_sequence} {\n"
            "  transform.named_sequence @__transform_main("
            "%root: !transform.any_op {transform.readonly}) {\n"
            + "".join(f"    {op} {TYPE}\n" for op in ops)
            + "    transform.yield\n  }\n}\n"
        )


def choose_clauses(out: Writer, node: Choices, threads: int, warp: int) -> list[str]:
    """The options that only Heddle's own ops have."""
    clauses = []
    for name, room in (("warp_dims", threads // warp), ("linear_dims", threads)):
        if room and node.chance(f"has {name}", 4):
            out.note(name)
            basis = node.pick(name, [basis for basis in BASES if prod(basis) <= room])
            clauses.append(f"{name} = {list(basis)}")
    return clauses


def choose_schedule(out: Writer, node: Choices, without: str | None) -> Schedule:
    styles = ["map_forall", "map_forall", "heddle", "upstream", "no"]
    style = node.pick("style", styles[:3] if without else styles)
    out.note(f"{style} schedule")
    block = node.pick("block", BLOCKS)
    if style == "no":
        return Schedule(style, "function", False, block, False, (), 32, ())

    warp = node.pick("warp size", [32, 32, 32, 32, 64, 16])
    out.note(f"warp size {warp}")
    clauses = [SABOTAGE[without]] if without else []
    clauses += [f"warp_size = {warp}"] if warp != 32 else []
    if style != "upstream":
        clauses += choose_clauses(out, node, prod(block), warp)
    handle = node.pick("handle", ["function", "function", "function", "launch", "loop"])
    out.note(f"{handle} handle")
    threads_only = handle == "launch" and style != "map_forall" and node.chance("threads only", 3)
    gives_block = style == "upstream" or not node.chance("infers block", 3)
    gives_grid = not threads_only and node.chance("gives grid", 3)
    out.note("block_dims", gives_block)
    out.note("grid_dims", gives_grid)
    grid = node.pick("grid", GRIDS) if gives_grid else ()
    return Schedule(style, handle, threads_only, block, gives_block, grid, warp, tuple(clauses))
