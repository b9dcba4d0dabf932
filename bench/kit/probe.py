"""Times a backend of `torch.compile` without Dynamo's tracing and guards."""

from __future__ import annotations

import time
from typing import Any

import torch


class Probe:
    """Compiles and runs `model(**arguments)` as one graph. `call` then runs that graph again."""

    def __init__(self, backend: str, model: Any, arguments: dict[str, Any]) -> None:
        self._backend = torch._dynamo.lookup_backend(backend)
        torch._dynamo.reset()
        self.output = torch.compile(model, backend=self._compile, fullgraph=True)(**arguments)

    def _compile(self, module: Any, examples: Any) -> Any:
        start = time.perf_counter()
        function = self._backend(module, examples)
        self.backend_seconds = time.perf_counter() - start

        def call_first(*inputs: Any) -> Any:
            self.call = lambda: function(*inputs)
            start = time.perf_counter()
            outputs = self.call()
            self.first_call_seconds = time.perf_counter() - start
            return outputs

        return call_first
