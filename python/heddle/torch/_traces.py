"""Keeps AOTAutograd's traces on disk, since making one takes about as long as compiling it.

PyTorch's own cache of traces takes longer to compute its key than GPT-2 takes to trace.
"""

import functools
import inspect
import io
import pickle
import sys
from collections.abc import Sequence
from pathlib import Path
from types import MethodType
from typing import Any

import torch
from torch._C._dynamo.guards import GlobalStateGuard

from heddle import _cache
from heddle.torch._graph import Graph, Meta, describe

# The name of a function from one of these tells all that it does, in one version of PyTorch.
_KNOWN_MODULES = {
    *("builtins", "math", "_operator", Meta.__module__),
    *("torch", "torch.functional", "torch.nn.functional", "torch.amp.autocast_mode"),
    *("torch._C", "torch._C._nn", "torch._C._linalg", "torch._C._special", "torch._C._fft"),
    *("torch.fx.immutable_collections", "torch.serialization"),
}
_PLAIN_NODES = "placeholder", "call_function", "call_method", "output"


def _find_op(name: str) -> Any:
    return functools.reduce(getattr, name.split("."), torch.ops)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, torch._ops.OperatorBase | torch._ops.OpOverloadPacket):
            return NotImplemented
        if not str(value).startswith(("aten.", "prims.")):
            raise pickle.PicklingError(value)
        return _find_op, (str(value),)

    @classmethod
    def write(cls, value: Any) -> bytes | None:
        try:
            cls(file := io.BytesIO()).dump(value)
        except Exception:  # Objects refuse with errors of any type.
            return None
        return file.getvalue()


class _KeyPickler(_Pickler):
    """Refuses what could mean something else in another process, and symbolic sizes."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        # Equal values then give equal bytes, whichever objects they share.
        self.fast = True

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.fx.Node):
            return str, (value.name,)
        if (op := super().reducer_override(value)) is not NotImplemented:
            return str, op[1]
        home = getattr(value, "__module__", type(value).__module__)
        if home not in _KNOWN_MODULES or isinstance(value, torch.Tensor):
            raise pickle.PicklingError(value)
        # Pickle cannot name them all: `max_pool2d` is a closure.
        name = getattr(value, "__name__", "")
        is_named = value is not str and getattr(sys.modules[home], name, NotImplemented) is value
        return (str, (f"{home}.{name}",)) if is_named else NotImplemented


@functools.cache
def _identify_code() -> list[bytes]:
    ours = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return [f"{torch.__version__} {torch.version.git_version}".encode(), *ours]


def _list_functions() -> list[tuple[str, Any]]:
    """PyTorch's functions call each other by these names, which anyone may bind anew."""
    return [
        (name, value)
        for space in (torch, torch.functional, torch.nn.functional, torch.Tensor)
        for name, value in vars(space).items()
        if (not name.startswith("_") or name.endswith("__")) and not inspect.isclass(value)
        if callable(value) or hasattr(type(value), "__get__")
    ]


def _is_foreign(function: Any) -> bool:
    if isinstance(function, property):
        return _is_foreign(function.fget)
    if isinstance(function, MethodType | classmethod | staticmethod):
        return _is_foreign(function.__func__)
    if isinstance(function, functools._lru_cache_wrapper):
        return _is_foreign(function.__wrapped__)
    if inspect.isfunction(function):
        return not function.__code__.co_filename.startswith(torch.__path__[0])
    return type(function).__module__.partition(".")[0] not in ("builtins", "torch", "typing")


def _describe_state(examples: Sequence[Any], functions: Sequence[tuple[str, Any]]) -> str:
    """What tracing consults, such as for the kind of attention, besides the graph."""
    cuda = torch.backends.cuda
    kinds = cuda.flash_sdp_enabled, cuda.mem_efficient_sdp_enabled, cuda.cudnn_sdp_enabled
    switches = *kinds, cuda.fp16_bf16_reduction_math_sdp_allowed, torch.is_inference_mode_enabled
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    gpus += sorted({one.device.index for one in examples if one.is_cuda})
    state = [
        GlobalStateGuard().__getstate__(),
        torch._functorch.config.save_config_portable(),
        [is_on() for is_on in switches],
        [torch.backends.cudnn.enabled, torch.backends.mkldnn.enabled],
        [(gpu, torch.cuda.get_device_capability(gpu)) for gpu in gpus],
        [one.requires_grad for one in examples],
        [(name, getattr(one, "__name__", None)) for name, one in functions],
    ]
    return repr(state)


def make_key(module: Any, examples: Sequence[Any]) -> list[bytes] | None:
    """For a graph from Dynamo that has static shapes, plain tensors and only PyTorch's own ops."""
    nodes, given = module.graph.nodes, [describe(one) for one in examples]
    functions = _list_functions()
    if (
        any(node.op not in _PLAIN_NODES for node in nodes)
        or any(type(one) not in (torch.Tensor, torch.nn.Parameter) for one in examples)
        or not all(given)
        or any(_is_foreign(function) for _, function in functions)
        or torch._C._are_functorch_transforms_active()
    ):
        return None
    # These may be symbolic, and show what the graph has done to the inputs' shapes.
    traced = [describe(node.meta["example_value"]) for node in nodes if node.op == "placeholder"]
    calls = [(node.name, node.op, node.target, node.args, node.kwargs) for node in nodes]
    graph = _KeyPickler.write([given, traced, calls])
    return (
        [*_identify_code(), _describe_state(examples, functions).encode(), graph] if graph else None
    )


def find(key: Sequence[bytes]) -> Graph | None:
    entry = _cache.find(key)
    return pickle.loads(entry[1]) if entry else None


def keep(key: Sequence[bytes], graph: Graph) -> None:
    if contents := _Pickler.write(graph):
        _cache.keep(key, ({}, contents))
