"""The speed table's worker: `python -m bench.kit.timing CONTENDER,... PROGRAM...`.

It verifies each contender, times it only if it is right, and prints the outcome at once.
"""

from __future__ import annotations

import json
import signal
import sys
import traceback
from contextlib import ExitStack

import numpy as np

from bench.kit.clocks import CLOCKS
from bench.kit.contenders import CONTENDERS, Problem
from bench.kit.device import KIT, MANIFEST, Device
from bench.kit.formulas import evaluate, find_difference, make_input, split_row
from bench.kit.speed import ABSENT, MARK, Outcome

# Enough for torch.compile on a cold cache.
CONTENDER_SECONDS = 90


def verify_and_time(problem: Problem, name: str) -> Outcome:
    contender = CONTENDERS[name](problem)
    if contender is None:
        return ABSENT
    contender.run()
    problem.device.synchronize()
    difference = find_difference(contender.read(), contender.expected, problem.element)
    if difference:
        print(f"{problem.name}, {name}: {difference}")
        return "wrong"
    return problem.clock.median_seconds(contender.run)


def main(contenders: list[str], programs: list[str]) -> None:
    manifest = json.loads((KIT / MANIFEST).read_text())
    kind = manifest["device"]
    device, cleanup = Device(kind), ExitStack()
    clock = CLOCKS[kind]()
    for name in programs:
        record, random = manifest["speed"][name], np.random.default_rng(0)
        inputs = [make_input(value, random) for value in record["inputs"]]
        expected = evaluate(split_row(name)[0], inputs)
        problem = Problem(
            name, inputs, expected, record["has_result"], kind, device, clock, cleanup
        )
        for contender in contenders:
            signal.alarm(CONTENDER_SECONDS)
            with cleanup:
                try:
                    outcome = verify_and_time(problem, contender)
                except Exception:
                    # A peer may fail in any way, and the rest of the table is still of use.
                    traceback.print_exc(limit=-1)
                    outcome = "error"
                print(f"\n{MARK}{json.dumps([name, contender, outcome])}", flush=True)
            signal.alarm(0)


if __name__ == "__main__":
    main(sys.argv[1].split(","), sys.argv[2:])
