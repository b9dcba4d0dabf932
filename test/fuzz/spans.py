"""Runs of i32 elements in a memref, and the views that show them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from fuzz.writer import Index, Writer

WORKGROUP = ", #gpu.address_space<workgroup>"


@dataclass(frozen=True)
class Memref:
    value: str
    size: int
    space: str = ""
    # Strided layouts have a dynamic offset. A stride of None is dynamic too.
    strided: bool = False
    stride: int | None = 1
    # If not 0, the elements are seen as rows of this length.
    columns: int = 0

    @property
    def type(self) -> str:
        shape, strides = str(self.size), str(self.stride or "?")
        if self.columns and self.stride:
            shape = f"{self.size // self.columns}x{self.columns}"
            strides = f"{self.stride * self.columns}, {strides}"
        layout = f", strided<[{strides}], offset: ?>" if self.strided else ""
        return f"memref<{shape}xi32{layout}{self.space}>"

    def derive(self, out: Writer, op: str, result: Memref, joint: str = "to") -> Memref:
        """Emits `op`, which makes a view of this with the type of `result`."""
        value = out.value(f"{op} : {self.type} {joint} {result.type}", "view")
        return replace(result, value=value)

    def flatten(self, out: Writer) -> Memref:
        if not self.columns:
            return self
        out.note("collapse_shape")
        op = f"memref.collapse_shape {self.value} [[0, 1]]"
        return self.derive(out, op, replace(self, columns=0), "into")

    def expand(self, out: Writer) -> Memref:
        """This as rows, if its size has a small factor."""
        fits = [n for n in (8, 3, 2) if self.size % n == 0 and self.size > n]
        if not fits or not self.stride:
            return self
        out.note("expand_shape")
        shape = f"[{self.size // fits[0]}, {fits[0]}]"
        op = f"memref.expand_shape {self.value} [[0, 1]] output_shape {shape}"
        return self.derive(out, op, replace(self, columns=fits[0]), "into")

    def forget_stride(self, out: Writer) -> Memref:
        general = replace(self, strided=True, stride=None)
        return self.derive(out, f"memref.cast {self.value}", general)


@dataclass(frozen=True)
class Span:
    """The `size` elements of `memref` at `start`, `start + step`, and so on."""

    memref: Memref
    size: int
    start: Index = field(default_factory=Index)
    step: int = 1

    @staticmethod
    def whole(memref: Memref) -> Span:
        return Span(memref, memref.size)

    def slice(self, start: Index, size: int, step: int = 1) -> Span:
        return Span(self.memref, size, self.start + start * self.step, self.step * step)

    def element(self, out: Writer, index: Index) -> str:
        """The operands and type of a load or store of one element."""
        flat, columns = self.start + index * self.step, self.memref.columns
        parts = [flat]
        if columns:
            parts = [out.apply(op, flat, columns) for op in ("floordiv", "mod")]
        subscripts = ", ".join(out.index(part) for part in parts)
        return f"{self.memref.value}[{subscripts}] : {self.memref.type}"

    def load(self, out: Writer, index: Index) -> str:
        return out.value(f"memref.load {self.element(out, index)}")

    def store(self, out: Writer, index: Index, value: str) -> None:
        out.line(f"memref.store {value}, {self.element(out, index)}")

    def update(self, out: Writer, index: Index, value: str) -> None:
        element = self.element(out, index)
        old = out.value(f"memref.load {element}")
        out.line(f"memref.store {out.mix(old, value)}, {element}")

    def subview(self, out: Writer) -> Memref:
        """A memref of rank 1 that holds just these elements."""
        source = self.memref.flatten(out)
        if self == Span.whole(self.memref):
            return source
        out.note("subview")
        place = f"[{out.index(self.start)}] [{self.size}] [{self.step}]"
        op = f"memref.subview {source.value}{place}"
        return source.derive(out, op, self._view_type())

    def reinterpret(self, out: Writer) -> Memref:
        """The same as `subview`, through offsets from the allocation."""
        if not self.memref.stride:
            return self.subview(out)
        out.note("reinterpret_cast")
        source, offset = self.memref.flatten(out), self.start * self.memref.stride
        if source.strided:
            parts = out.name()
            out.line(
                f"{parts}:4 = memref.extract_strided_metadata {source.value} : "
                f"{source.type} -> memref<i32{source.space}>, index, index, index"
            )
            offset += Index.of(f"{parts}#1")
        result = self._view_type()
        op = (
            f"memref.reinterpret_cast {source.value} to offset: [{out.index(offset)}],"
            f" sizes: [{self.size}], strides: [{result.stride}]"
        )
        return source.derive(out, op, result)

    def _view_type(self) -> Memref:
        stride = self.memref.stride and self.memref.stride * self.step
        return Memref("", self.size, self.memref.space, True, stride)
