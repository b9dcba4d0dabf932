"""Mappings that leave a loop at least one worker."""

import random
from dataclasses import dataclass
from math import prod

from fuzz.choices import Choices
from fuzz.scope import AXES, Scope

INNER_LEVELS = {
    "block": ["thread"] * 5 + ["warp"] * 3 + ["warpgroup"] * 2 + ["lane"],
    "warpgroup": ["thread", "warp", "warp", "lane"],
    "warp": ["lane", "thread"],
}
MASKS = [0x1, 0x2, 0x3, 0x5, 0x6, 0xA, 0xD, 0xF0, 0x5555, 0xF0F0F0F1, 0xFF00000003]


@dataclass(frozen=True)
class Mapping:
    level: str
    # An axis or a linear place for each dimension.
    places: tuple[str, ...]
    mask: int
    free_axes: tuple[str, ...]

    def text(self) -> str:
        dialect = "heddle" if self.level == "global" else "gpu"
        ids = [f"#{dialect}.{self.level}<{place}>" for place in self.places]
        ids += [f"#gpu.mask<{self.mask:#x}>"] if self.mask else []
        return f"mapping = [{', '.join(ids)}]"


def threads_in(scope: Scope, level: str) -> int:
    warp = scope.schedule.warp_size
    return {"warp": warp, "warpgroup": 4 * warp}.get(level, 1)


def find_levels(scope: Scope) -> list[str]:
    """The levels that a loop may have here, repeated by weight."""
    schedule, threads = scope.schedule, scope.kernel.threads
    levels = INNER_LEVELS.get(scope.level, [])
    if scope.level == "launch":
        if schedule.has_two_steps and "block" not in scope.kernel.roots:
            return ["block"]
        levels = INNER_LEVELS["block"]
        if not schedule.threads_only:
            levels = ["block"] * 40 + levels
        if schedule.style in ("no", "map_forall"):
            levels = levels + ["global"] * 8
    elif scope.free_axes:
        levels = levels + [scope.level] * 3
    return [level for level in levels if threads_in(scope, level) <= (threads or 1024)]


def count_sure_workers(scope: Scope, level: str) -> int:
    """How many workers a mask can count on."""
    schedule, threads = scope.schedule, scope.kernel.threads
    if level in (scope.level, "global"):
        return 1
    if level == "block":
        # A launch may have to keep to one block.
        return prod(schedule.grid) if schedule.grid or scope.kernel.in_launch else 8
    if scope.level in ("warp", "warpgroup"):
        threads = threads_in(scope, scope.level)
    if threads is None:
        return 2 if level == "warpgroup" else 8
    if level == "lane":
        return min(threads, schedule.warp_size)
    return threads // threads_in(scope, level)


def choose_mapping(scope: Scope, node: Choices, rank: int | None = None) -> Mapping:
    level = node.pick("level", find_levels(scope))
    axes = scope.free_axes if level == scope.level else AXES
    linear = node.chance("linear", 3) != (level == "lane")
    if rank is None:
        ranks = [1, 1, 1, 1, 2, 2, 3, 4, 6, 10] if linear else [1, 1, 1, 1, 2, 2, 3]
        rank = node.pick("rank", [n for n in ranks if linear or n <= len(axes)])
    linear = linear or rank > len(axes)
    offered = [f"linear_dim_{place}" for place in range(rank)] if linear else list(axes)
    places = offered[:rank][::-1]
    if order := node.pick("order", [0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6]):
        places = random.Random(order).sample(offered, rank)
    mask = 0
    if linear and node.chance("masked", 3):
        workers = (1 << count_sure_workers(scope, level)) - 1
        mask = node.pick("mask", [mask for mask in MASKS if mask & workers])
    nests = not linear and level not in ("global", "lane")
    free = tuple(axis for axis in axes if nests and axis not in places)

    out, threads = scope.out, scope.kernel.threads
    out.note(f"{level} loop")
    out.note(f"{level} in {scope.level}")
    out.note(f"{level} mask", mask)
    out.note("ten dimensions", rank == 10)
    out.note("axes out of order", not linear and places != offered[:rank][::-1])
    partial = threads and threads % scope.schedule.warp_size
    out.note("partial warp", level == "warp" and partial)
    return Mapping(level, tuple(places), mask, free)
