"""Holds the backend to eager."""

import copy

import torch
from torch.utils import _pytree as pytree


def compile(function, **options):
    """A graph break fails the test, as a fallback does by its warning."""
    return torch.compile(function, backend="heddle", fullgraph=True, **options)


def move(values, device):
    """With all their memory, which keeps their strides and needs no kernel of PyTorch's."""

    def convert(x):
        if x.device.type == device:
            return x
        whole = x.detach().as_strided([x.untyped_storage().size() // x.itemsize], [1], 0)
        return whole.to(device).as_strided(x.shape, x.stride(), x.storage_offset())

    return pytree.tree_map_only(torch.Tensor, convert, values)


def assert_same(function, *inputs, device="cpu", **options):
    """In values, types and strides, and in what becomes of the inputs."""
    ours, theirs = move(copy.deepcopy(inputs), device), copy.deepcopy(inputs)
    actual, expected = move(compile(function)(*ours), "cpu"), function(*theirs)
    torch.testing.assert_close(actual, expected, equal_nan=True, **options)
    torch.testing.assert_close(move(ours, "cpu"), theirs, equal_nan=True, **options)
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
