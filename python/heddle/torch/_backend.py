"""What `torch.compile` calls."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.schemas import MutationType
from torch.autograd import forward_ad

from heddle._errors import ArgumentError, CompileWarning, RunError
from heddle.torch import _traces, _training
from heddle.torch._decompositions import get_decompositions
from heddle.torch._graph import Graph
from heddle.torch._planner import FallbackWarning, Plan, make_plan
from heddle.torch._table import Settings

_MANY_SHAPES = 32


def _has_tangent(value: Any) -> bool:
    """No guard of Dynamo's keeps such a tensor from a graph that was traced without."""
    return isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None


class CompiledGraph:
    """A forward or backward graph, which is compiled for each set of shapes that it meets."""

    def __init__(self, graph: Graph) -> None:
        # AOTAutograd then passes the inputs as one list.
        self._boxed_call = True
        self._graph = graph
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._named: set[str] = set()

    def __call__(self, inputs: list[Any]) -> list[Any]:
        if forward_ad._current_level >= 0 and any(map(_has_tangent, inputs)):
            raise RunError("a kernel cannot take dual tensors; use `torch.func.jvp`, or eager")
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


def _needs_no_wrapper(graph: Graph, examples: Sequence[Any]) -> bool:
    """Whether AOTAutograd, which has just traced `graph` for inference, would only call it."""
    facts = torch._guards.TracingContext.get().fw_metadata
    return (
        facts is not None
        and (graph.num_inputs, len(graph.results)) == (len(examples), len(facts.output_info))
        and all(one.mutation_type == MutationType.NOT_MUTATED for one in facts.input_info)
        and facts.num_outputs_aliased == 0
        and facts.grad_enabled_mutation is None
    )


def _call_directly(graph: Graph) -> Callable[..., Any]:
    compiled = CompiledGraph(graph)

    def call(*inputs: Any) -> list[Any]:
        if not torch.is_grad_enabled() and not torch._C._is_any_autocast_enabled():
            return compiled(list(inputs))
        # The trace has both built in, so the ops that run in eager must see neither.
        with torch.no_grad(), torch._C._DisableAutocast():
            return compiled(list(inputs))

    return call


def backend(module: Any, examples: Sequence[Any], **settings: Any) -> Callable[..., Any]:
    """Compiles a graph from Dynamo, for inference or training."""
    if settings:
        raise ArgumentError(f"the heddle backend takes no {' or '.join(settings)}")
    key = _traces.make_key(module, examples)
    if key and (found := _traces.find(key)):
        return _call_directly(found)
    whole: list[Graph] = []

    def compile_graph(traced: Any, _examples: Sequence[Any]) -> CompiledGraph:
        return CompiledGraph(Graph(traced))

    def compile_inference(traced: Any, _examples: Sequence[Any]) -> CompiledGraph:
        if _needs_no_wrapper(graph := Graph(traced), examples):
            whole.append(graph)
        return CompiledGraph(graph)

    compiler = aot_autograd(
        fw_compiler=compile_graph,
        bw_compiler=compile_graph,
        inference_compiler=compile_inference,
        decompositions=get_decompositions(),
        keep_inference_input_mutations=True,
        partition_fn=_training.partition,
    )
    wrapped: Callable[..., Any] = compiler(module, examples)
    if not key or not whole:
        return wrapped
    _traces.keep(key, whole[0])
    return _call_directly(whole[0])
