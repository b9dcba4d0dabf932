"""`torch.compile(model, backend="heddle")`, and models as MLIR. Only this package knows PyTorch."""

from heddle.torch._backend import backend
from heddle.torch._export import export
from heddle.torch._planner import FallbackWarning

__all__ = ["FallbackWarning", "backend", "export"]
