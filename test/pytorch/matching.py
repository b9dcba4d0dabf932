"""Holds the backend to eager."""

import copy

import torch
from torch.utils import _pytree as pytree


def compile(function, **options):
    """A graph break fails the test, as a fallback does by its warning."""
    return torch.compile(function, backend="heddle", fullgraph=True, **options)


def assert_same(function, *inputs, **options):
    """In values, types and strides, and in what becomes of the inputs."""
    ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    actual, expected = compile(function)(*ours), function(*theirs)
    torch.testing.assert_close(actual, expected, equal_nan=True, **options)
    torch.testing.assert_close(ours, theirs, equal_nan=True, **options)
    assert list_strides(actual) == list_strides(expected)
    return actual


def list_strides(results):
    return [
        [stride for size, stride in zip(one.shape, one.stride(), strict=True) if size > 1]
        for one in pytree.tree_leaves(results)
        if isinstance(one, torch.Tensor) and one.numel()
    ]


def widen(values):
    def convert(x):
        return x.double() if x.is_floating_point() else x

    return pytree.tree_map_only(torch.Tensor, convert, values)


def assert_matches(actual, expected, exact):
    """The error against eager in f64 is at most four times eager's own."""
    ours, theirs = ((one.double() - exact).abs().max().item() for one in (actual, expected))
    print(f"error {ours:.2g}, and eager's {theirs:.2g}")
    assert actual.dtype == expected.dtype and ours <= 4 * theirs
