"""Graphs of any size, for measuring how compile time grows."""

from collections.abc import Callable

HEAD = """!t = tensor<16x256xf32>
!w = tensor<256x256xf32>
!r = tensor<16xf32>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
"""


def _function(arguments: list[str], body: list[str], results: list[str]) -> str:
    types = ", ".join(["!t"] * len(results))
    lines = [
        f"func.func @main({', '.join(arguments)}) -> ({types}) {{",
        "%e = tensor.empty() : !t",
        *body,
        f"return {', '.join(results)} : {types}",
        "}",
    ]
    return HEAD + "\n".join(lines)


def _binary(result: str, op: str, a: str, b: str) -> str:
    return f"{result} = linalg.{op} ins({a}, {b} : !t, !t) outs(%e : !t) -> !t"


def layers(count: int) -> str:
    """Residual blocks of a norm and two products, each with weights of its own."""
    body = [
        "%zero = arith.constant 0.0 : f32",
        "%z = linalg.fill ins(%zero : f32) outs(%e : !t) -> !t",
        "%s = arith.constant dense<0.0> : !r",
    ]
    for n in range(count):
        body += [
            _binary(f"%q{n}", "mul", f"%h{n}", f"%h{n}"),
            f"%s{n} = linalg.reduce {{arith.addf}} ins(%q{n} : !t) outs(%s : !r) dimensions = [1]",
            f"%b{n} = linalg.broadcast ins(%s{n} : !r) outs(%e : !t) dimensions = [1]",
            _binary(f"%n{n}", "div", f"%h{n}", f"%b{n}"),
            f"%u{n} = linalg.matmul ins(%n{n}, %up{n} : !t, !w) outs(%z : !t) -> !t",
            f"%a{n} = linalg.tanh ins(%u{n} : !t) outs(%e : !t) -> !t",
            f"%d{n} = linalg.matmul ins(%a{n}, %down{n} : !t, !w) outs(%z : !t) -> !t",
            _binary(f"%h{n + 1}", "add", f"%h{n}", f"%d{n}"),
        ]
    weights = [f"%{name}{n}: !w" for n in range(count) for name in ("up", "down")]
    return _function(["%h0: !t", *weights], body, [f"%h{count}"])


def chain(ops: int) -> str:
    body = [_binary(f"%h{n + 1}", ("mul", "add")[n % 2], f"%h{n}", "%x") for n in range(ops)]
    return _function(["%h0: !t", "%x: !t"], body, [f"%h{ops}"])


def arguments(ops: int) -> str:
    body = [_binary(f"%h{n + 1}", "add", f"%h{n}", f"%x{n}") for n in range(ops)]
    return _function(["%h0: !t", *(f"%x{n}: !t" for n in range(ops))], body, [f"%h{ops}"])


def diamonds(ops: int) -> str:
    body = []
    for n in range(ops // 3):
        body += [
            _binary(f"%l{n}", "add", f"%h{n}", "%x"),
            _binary(f"%r{n}", "max", f"%h{n}", "%x"),
            _binary(f"%h{n + 1}", "sub", f"%l{n}", f"%r{n}"),
        ]
    return _function(["%h0: !t", "%x: !t"], body, [f"%h{ops // 3}"])


def fan_out(ops: int) -> str:
    """One value with many users, which are then added up."""
    body = [_binary("%h0", "add", "%y", "%x")]
    for n in range(ops // 2):
        body += [
            _binary(f"%b{n}", "max", "%h0", f"%h{n}"),
            _binary(f"%h{n + 1}", "add", f"%h{n}", f"%b{n}"),
        ]
    return _function(["%y: !t", "%x: !t"], body, [f"%h{ops // 2}"])


# Each takes about the number of its ops.
SHAPES: dict[str, Callable[[int], str]] = {
    "chain": chain,
    "arguments": arguments,
    "diamonds": diamonds,
    "fan-out": fan_out,
    "residual blocks": lambda ops: layers(ops // 8),
}
