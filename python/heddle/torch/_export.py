"""A model as MLIR, for the command to check, explain and tune."""

import os
from collections.abc import Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from heddle._errors import CompileError
from heddle.torch._decompositions import get_decompositions
from heddle.torch._graph import Graph, Meta, Ref
from heddle.torch._lowering import Lowerer, is_number
from heddle.torch._scalars import UnsupportedError, quote
from heddle.torch._table import Settings
from heddle.torch._tensors import Tensor


def export(model: Any, inputs: Sequence[Any], weights: str | os.PathLike[str] | None = None) -> str:
    """The MLIR of `model(*inputs)` at those shapes, as a function `main`.

    It takes the tensors among `inputs`, and then the weights, each with its `heddle.name`.
    Those are written to the .safetensors file `weights`, if one is given.
    """
    inputs = (inputs,) if isinstance(inputs, torch.Tensor) else tuple(inputs)
    # One tensor that is given twice must still make two arguments.
    inputs = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, inputs)
    try:
        with torch.no_grad():
            program = torch.export.export(model, inputs).run_decompositions(get_decompositions())
    except Exception as error:
        raise CompileError(f"`torch.export` cannot trace the model: {error!r}") from error
    for output in program.graph_signature.output_specs:
        if output.kind != OutputKind.USER_OUTPUT:
            raise CompileError(f"the model changes {output.target}; use eval mode, or a copy")
    graph = Graph(program.graph_module)
    nodes, state = graph.specialize(()), program.state_dict | program.constants
    saved: dict[str, Any] = {}

    def refuse(number: int) -> Tensor:
        raise UnsupportedError("it takes a constant that has no name")

    lowerer = Lowerer(nodes, Settings.read(), refuse)
    specs = list(enumerate(program.graph_signature.input_specs))
    for number, spec in sorted(specs, key=lambda pair: pair[1].kind != InputKind.USER_INPUT):
        if not isinstance(meta := nodes[number].meta, Meta):
            continue
        name = "" if spec.kind == InputKind.USER_INPUT else spec.target
        attributes = f" {{heddle.name = {quote(name)}}}" if name else ""
        lowerer.values[number] = lowerer.builder.add_argument(meta.shape, meta.dtype, attributes)
        saved |= {name: state[name]} if name else {}
    try:
        for number, node in enumerate(nodes):
            # Export adds tests of what static shapes and types settle.
            is_settled = node.target is torch.ops.aten._assert_tensor_metadata.default
            if node.target and not is_number(node) and not is_settled:
                lowerer.values[number] = lowerer.lower(number)
                if lowerer.values[number] is None:
                    raise UnsupportedError("that result of the op before it has no lowering")
    except UnsupportedError as reason:
        raise CompileError(f"cannot export {node.target}: {reason}") from None
    lowerer.builder.remark = "results"
    stored = []
    for place, one in enumerate(graph.results):
        if not (isinstance(one, Ref) and isinstance(nodes[one.number].meta, Meta)):
            raise CompileError(f"result {place} is no tensor of a supported type; leave it out")
        stored.append(lowerer.builder.store(lowerer.values[one.number]))
    if weights is not None:
        from safetensors.torch import save_file

        # The format takes no tensors that share memory, as tied weights do.
        row_major = {"memory_format": torch.contiguous_format}
        save_file({name: one.detach().clone(**row_major) for name, one in saved.items()}, weights)
    return lowerer.builder.write(stored, keeps_arguments=True)[0]
