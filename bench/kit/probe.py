"""Times a backend of `torch.compile` without Dynamo's tracing and guards."""

from __future__ import annotations

import gc
import time
from typing import Any, Callable

import torch


def _time(work: Callable[[], Any]) -> tuple[Any, float]:
    # Or a collection of what tracing has left may fall into this time.
    gc.collect()
    start = time.perf_counter()
    return work(), time.perf_counter() - start


class Probe:
    """Compiles and runs `model(**arguments)` as one graph. `call` then runs that graph again."""

    def __init__(self, backend: str, model: Any, arguments: dict[str, Any]) -> None:
        self._backend = torch._dynamo.lookup_backend(backend)
        torch._dynamo.reset()
        self.output = torch.compile(model, backend=self._compile, fullgraph=True)(**arguments)

    def _compile(self, module: Any, examples: Any) -> Any:
        function, tracing = _time(lambda: self._backend(module, examples))

        def call_first(*inputs: Any) -> Any:
            self.call: Callable[[], Any] = lambda: function(*inputs)
            outputs, first_call = _time(self.call)
            self.start_seconds = tracing + first_call
            return outputs

        return call_first
