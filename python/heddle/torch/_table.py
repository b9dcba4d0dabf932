"""The table from ATen's ops to the functions that lower them, which `_ops` fills."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch

from heddle.torch._builder import Builder
from heddle.torch._graph import Meta


class Settings(NamedTuple):
    """All that lowerings may know of PyTorch's state. Dynamo does not guard every part."""

    product_precision: str
    convolution_precision: str
    is_deterministic: bool

    @staticmethod
    def read() -> "Settings":
        get = torch._C._get_fp32_precision_getter
        is_deterministic = torch.are_deterministic_algorithms_enabled()
        return Settings(get("cuda", "matmul"), get("cuda", "conv"), is_deterministic)


@dataclass(frozen=True)
class Op:
    """What a lowering gets first. The op's arguments follow in the order of its schema."""

    builder: Builder
    settings: Settings
    # Its first result, and all of them.
    out: Meta
    outs: list[Meta | None]
    # The `Meta` of each argument.
    metas: list[Any]


Lowering = TypeVar("Lowering", bound=Callable[..., Any])

LOWERINGS: dict[Any, Callable[..., Any]] = {}
# The ops whose results share the memory of their first argument.
VIEWS: set[Any] = set()


def find_overloads(names: str) -> list[Any]:
    """Of ops such as `mm`, `add.Tensor` or `prims::iota`, those that this PyTorch has."""
    overloads = []
    for name in names.split():
        space, _, rest = name.rpartition("::")
        base, _, overload = rest.partition(".")
        packet = getattr(getattr(torch.ops, space or "aten"), base, None)
        overloads.append(getattr(packet, overload or "default", None))
    return [overload for overload in overloads if overload is not None]


def lowers(names: str, is_view: bool = False) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(find_overloads(names), lowering))
        VIEWS.update(find_overloads(names) if is_view else [])
        return lowering

    return register


def bind(target: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """Every argument of the op's schema, by name."""
    return {
        one.name: args[number] if number < len(args) else kwargs.get(one.name, one.default_value)
        for number, one in enumerate(target._schema.arguments)
    }
