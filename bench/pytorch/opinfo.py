"""Holds the backend to eager on a seeded sample of PyTorch's OpInfo database.

A case is `right`, `wrong`, or a miss: `fallback`, `untraced` (by Dynamo or AOTAutograd) or `error`.
"""

import argparse
import json
import random
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import heddle.torch

# The OpInfos of Core ATen ops that go by other names.
RENAMED = """
    adaptive_avg_pool2d adaptive_avg_pool3d batch_norm cdist conv1d conv2d conv3d conv_transpose2d
    dropout embedding_bag fold group_norm irfft layer_norm log_softmax max_pool2d max_pool3d pad
    pdist rfft softmax split to upsample_bilinear upsample_nearest __getitem__ item
"""


def list_core_names() -> set[str]:
    names = set(RENAMED.split())
    for full in torch._C._dispatch_get_all_op_names():
        space, _, rest = full.partition("::")
        base, _, overload = rest.partition(".")
        if space == "aten":
            op = getattr(getattr(torch.ops.aten, base), overload or "default", None)
            names |= {base} if op and torch.Tag.core in op.tags else set()
    return names


def select_ops(takes_all: bool) -> list[int]:
    core = list_core_names()
    return [
        number
        for number, op in enumerate(op_db)
        if takes_all
        or (op.name.rpartition(".")[2] in core and not op.name.startswith(("masked", "linalg.")))
        or op.name == "masked_scatter"
    ]


def get_name(op: Any) -> str:
    return f"{op.name}.{op.variant_test_name}".rstrip(".")


def compare(op: Any, actual: Any, expected: Any, exact: Any) -> None:
    """Within PyTorch's own tolerance, or as near to the result in f64 as eager is, times four."""
    if not isinstance(expected, torch.Tensor):
        assert actual == expected, (actual, expected)
        return
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), "shape or type"
    if "empty" in op.name or expected.numel() == 0:
        return
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True)
    except AssertionError:
        if not expected.is_floating_point() or exact is None:
            raise
        errors = [(one.double() - exact).abs().nan_to_num(0).max() for one in (actual, expected)]
        if errors[0] > 4 * errors[1] or not torch.equal(actual.isnan(), expected.isnan()):
            raise


def judge(op: Any, sample: Any, with_gradients: bool) -> tuple[str, str]:
    leaves, layout = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))

    def call(*values: Any) -> Any:
        first, args, kwargs = pytree.tree_unflatten(list(values), layout)
        return op.op(first, *args, **kwargs)

    def run(function: Any, widens: bool = False) -> list[Any]:
        def copy(x: Any) -> Any:
            x = x.detach().double() if widens and x.is_floating_point() else x.detach().clone()
            return x.requires_grad_(with_gradients and x.is_floating_point())

        values = pytree.tree_map_only(torch.Tensor, copy, leaves)
        for value, given in zip(values, leaves, strict=True):
            if getattr(value, "requires_grad", False):
                value.requires_grad_(given.requires_grad)
        results: list[Any] = pytree.tree_leaves(function(*values))
        if op.name in ("topk", "sort") and not sample.kwargs.get("stable"):
            # Ties may come in any order, so the indices are held to the values that they name.
            dim = [*sample.args, -1, -1][op.name == "topk"] if sample.args else -1
            results[1] = values[0].gather(sample.kwargs.get("dim", dim), results[1])
        if outputs := [one for one in results if getattr(one, "requires_grad", False)]:
            torch.manual_seed(0)
            seeds = [torch.randn(one.shape).bfloat16().to(one.dtype) for one in outputs]
            torch.autograd.backward(outputs, seeds)
            results += [one.grad for one in values if getattr(one, "grad", None) is not None]
        return results

    ties = op.name in ("topk", "sort") and sample.input.unique().numel() < sample.input.numel()
    if with_gradients and ties:
        return "invalid", "either of two equal elements may get the gradient"
    try:
        expected = run(call)
    except Exception as error:
        return "invalid", str(error)
    try:
        exact = run(call, widens=True)
    except Exception:
        exact = [None] * len(expected)
    torch._dynamo.reset()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            actual = run(torch.compile(call, backend="heddle", fullgraph=True, dynamic=False))
        except Exception as error:
            is_theirs = isinstance(error, torch._dynamo.exc.TorchDynamoException)
            return "untraced" if is_theirs else "error", repr(error)
    fallbacks = [str(w.message) for w in caught if w.category is heddle.torch.FallbackWarning]
    try:
        for three in zip(actual, expected, exact, strict=True):
            compare(op, *three)
    except (AssertionError, ValueError) as error:
        return "wrong", f"{error} {fallbacks}"
    return ("fallback", fallbacks[0]) if fallbacks else ("right", "")


def judge_op(options: argparse.Namespace, number: int) -> list[str]:
    op, verdicts = op_db[number], []
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    for dtype in (getattr(torch, name) for name in options.dtypes):
        if dtype not in op.supported_dtypes("cpu") or (
            options.gradients and not (op.supports_autograd and dtype.is_floating_point)
        ):
            continue
        torch.manual_seed(options.seed)
        samples = list(op.sample_inputs("cpu", dtype, requires_grad=options.gradients))
        chooser = random.Random(f"{options.seed} {get_name(op)} {dtype}")
        for place in chooser.sample(range(len(samples)), min(options.samples, len(samples))):
            verdict, detail = judge(op, samples[place], options.gradients)
            verdicts += [verdict] if verdict != "invalid" else []
            if verdict not in ("right", "invalid"):
                line = " ".join(detail.split())[: options.width]
                print(f"{verdict}: {get_name(op)} {dtype} #{place}: {line}", file=sys.stderr)
    return verdicts


def judge_all(options: argparse.Namespace) -> Iterator[list[str]]:
    chosen = select_ops(options.all or bool(options.ops))
    chosen = [n for n in chosen if not options.ops or op_db[n].name in options.ops]
    with ProcessPoolExecutor(options.jobs, get_context("fork")) as pool:
        yield from pool.map(partial(judge_op, options), chosen)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="names of OpInfos (default: those of Core ATen)")
    parser.add_argument("--all", action="store_true", help="take the whole database")
    parser.add_argument("--gradients", action="store_true", help="compare those too")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16", "int64"])
    parser.add_argument("--samples", type=int, default=2, help="for each op and type")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--width", type=int, default=200, help="of the messages")
    by_op = list(judge_all(parser.parse_args()))
    counts = Counter(verdict for verdicts in by_op for verdict in verdicts)
    print(json.dumps({"ops": sum(map(bool, by_op)), "cases": counts}))
    return 1 if counts["wrong"] or counts["error"] else 0


if __name__ == "__main__":
    sys.exit(main())
