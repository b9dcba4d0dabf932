"""What `torch.compile` calls."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from heddle._errors import ArgumentError, CompileWarning
from heddle.torch._decompositions import get_decompositions
from heddle.torch._graph import Graph
from heddle.torch._planner import FallbackWarning, Plan, make_plan
from heddle.torch._table import Settings

_MANY_SHAPES = 32


class CompiledGraph:
    """A forward or backward graph, which is compiled for each set of shapes that it meets."""

    def __init__(self, module: Any) -> None:
        # AOTAutograd then passes the inputs as one list.
        self._boxed_call = True
        self._graph = Graph(module)
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._named: set[str] = set()

    def __call__(self, inputs: list[Any]) -> list[Any]:
        key = self._graph.read_symbols(inputs), Settings.read()
        return (self._plans.get(key) or self._add_plan(key)).run(inputs)

    def _add_plan(self, key: tuple[Any, ...]) -> Plan:
        plan = make_plan(self._graph, *key)
        for name, reason in plan.fallbacks.items():
            if name not in self._named:
                warnings.warn(f"{name} runs in eager: {reason}", FallbackWarning, stacklevel=1)
        self._named.update(plan.fallbacks)
        self._plans[key] = plan
        if len(self._plans) == _MANY_SHAPES:
            remedy = "pad the inputs to a few sizes, or use a static cache of keys and values"
            message = f"a graph has been compiled for {_MANY_SHAPES} sets of shapes; {remedy}"
            warnings.warn(message, CompileWarning, stacklevel=1)
        return plan


def _compile(module: Any, _examples: Sequence[Any]) -> CompiledGraph:
    """Dynamo wraps this for each backward graph; given the class, it would wrap that in place."""
    return CompiledGraph(module)


def backend(module: Any, examples: Sequence[Any], **settings: Any) -> Callable[..., Any]:
    """Compiles a graph from Dynamo, for inference or training."""
    if settings:
        raise ArgumentError(f"the heddle backend takes no {' or '.join(settings)}")
    compiler = aot_autograd(
        fw_compiler=_compile,
        bw_compiler=_compile,
        decompositions=get_decompositions(),
        keep_inference_input_mutations=True,
        partition_fn=min_cut_rematerialization_partition,
    )
    compiled: Callable[..., Any] = compiler(module, examples)
    return compiled
