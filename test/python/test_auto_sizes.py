"""Code that is not specialised tests, before any kernel, that sizes fit together."""

import pytest
from refusing import message_of

from scripts.tools import heddle, input_flags


def program(kind, op, *shapes):
    """A function that applies `op` to its arguments, the last of which is the output."""
    types = [f"{kind}<{shape}xf32>" for shape in shapes]
    names = [f"%a{index}" for index in range(len(types))]
    arguments = ", ".join(f"{name}: {type_}" for name, type_ in zip(names, types, strict=True))
    body = f"{op} ins({', '.join(names[:-1])} : {', '.join(types[:-1])})"
    body += f" outs({names[-1]} : {types[-1]})"
    if kind == "memref":
        return f"func.func @f({arguments}) {{\n{body}\nreturn\n}}"
    result = types[-1]
    body = f"%r = {body} -> {result}\nreturn %r : {result}"
    return f"func.func @f({arguments}) -> {result} {{\n{body}\n}}"


# The op, its shapes, sizes that fit, sizes that do not, and the error.
PROGRAMS = {
    "longer": ("linalg.add", "? ? ?", "9 9 9", "9 900 9", "dimension 0 of argument 1 must equal"),
    "shorter": ("linalg.add", "? ? ?", "0 0 0", "900 5 900", "of argument 1 must equal"),
    "static": ("linalg.add", "8 ? 8", "8 8 8", "8 5 8", "dimension 0 of argument 1 must equal 8"),
    "depth": (
        "linalg.matmul",
        "?x? ?x? ?x?",
        "9x20 20x8 9x8",
        "9x20 19x8 9x8",
        "dimension 0 of argument 1 must equal dimension 1 of argument 0",
    ),
    "window": ("linalg.conv_1d", "? ? ?", "12 3 10", "11 3 10", "argument 0 is too small"),
    "no window": ("linalg.conv_1d", "? ? ?", "1 0 10", "1 1 10", "argument 0 is too small"),
}


@pytest.mark.parametrize("kind", ["memref", "tensor"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_sizes_that_disagree_fail_the_run(name, kind, tmp_path):
    op, shapes, good, bad, error = PROGRAMS[name]
    path = tmp_path / "program.mlir"
    path.write_text(program(kind, op, *shapes.split()))

    def flags(sizes):
        return "--no-specialize", *input_flags(*(f"{size}xf32" for size in sizes.split()))

    assert heddle("check", path, *flags(good)).stdout.startswith("ok:")
    assert error in message_of(heddle("run", path, *flags(bad), status=2))
