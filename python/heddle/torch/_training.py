"""Splits a training graph in two, mending what PyTorch's own split would get wrong."""

import operator
from collections.abc import Collection
from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.checkpoint import CheckpointPolicy


def _is_view(node: Any) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.args[0])
    return getattr(node.target, "is_view", False)


def _find_memory(node: Any) -> Any:
    """None unless `node` gives a plain tensor."""
    value: Any = node.meta.get("val") if isinstance(node, torch.fx.Node) else None
    is_plain = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return StorageWeakRef(value.untyped_storage()) if is_plain else None


def _find_given_memory(module: Any) -> set[Any]:
    return {_find_memory(node) for node in module.graph.find_nodes(op="placeholder")}


def _copy_results(module: Any, places: Collection[int]) -> None:
    output = module.graph.output_node()
    results = list(output.args[0])
    with module.graph.inserting_before(output):
        for place in places:
            value = results[place].meta["val"]
            copy = module.graph.call_function(torch.ops.aten.clone.default, (results[place],))
            with value.fake_mode:
                copy.meta = results[place].meta | {"val": value.clone()}
            results[place] = copy
    output.args = (tuple(results),)
    module.recompile()


def _save_what_reads_changed_inputs(joint: Any) -> None:
    """Or the backward pass might compute it again from the new values."""
    copy = torch.ops.aten.copy_.default
    for write in joint.graph.find_nodes(op="call_function", target=copy):
        readers = list(write.args[0].users)
        for node in readers:
            if _is_view(node):
                readers += node.users
            elif node.target is not copy and node.meta.get("partitioner_tag") != "is_backward":
                node.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def _separate_saved_values(forward: Any, count: int) -> None:
    """AOTAutograd gives a returned view a version of its own, so a write to it would go unseen."""
    results = forward.graph.output_node().args[0]
    views = [one for one in results[:count] if _find_memory(one) and _is_view(one)]
    exposed = set(map(_find_memory, views)) - _find_given_memory(forward)
    saved = range(count, len(results))
    _copy_results(forward, [place for place in saved if _find_memory(results[place]) in exposed])


def _separate_gradients(backward: Any) -> None:
    """Autograd keeps a gradient that seems to have no other owner, and later adds to it."""
    owners = dict.fromkeys(_find_given_memory(backward))
    shared = [
        place
        for place, node in enumerate(backward.graph.output_node().args[0])
        if (memory := _find_memory(node))
        and node.op != "placeholder"
        and owners.setdefault(memory, node) is not node
    ]
    _copy_results(backward, shared)


def partition(joint: Any, inputs: Any, *, num_fwd_outputs: int, **options: Any) -> tuple[Any, Any]:
    _save_what_reads_changed_inputs(joint)
    forward, backward = min_cut_rematerialization_partition(
        joint, inputs, num_fwd_outputs=num_fwd_outputs, **options
    )
    _separate_saved_values(forward, num_fwd_outputs)
    _separate_gradients(backward)
    return forward, backward
