"""Programs and data for the tests of the Python package."""

import numpy as np

from scripts import tools

SOFTMAX = tools.ROOT / "examples" / "softmax.mlir"
SAXPY = tools.ROOT / "examples" / "c" / "saxpy.mlir"


def random(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def add(element="f32", op="arith.addf", shape="?x"):
    """a + b, as a new value of the tensor a."""
    type = f"tensor<{shape}{element}>"
    return f"""
    func.func @add(%a: {type}, %b: {type}) -> {type} {{
      %sum = linalg.map ins(%a, %b : {type}, {type}) outs(%a : {type})
        (%x: {element}, %y: {element}, %old: {element}) {{
          %z = {op} %x, %y : {element}
          linalg.yield %z : {element}
        }}
      return %sum : {type}
    }}"""


def double(type):
    """b = a + a, for two memrefs."""
    return f"""
    func.func @double(%a: {type}, %b: {type}) {{
      linalg.add ins(%a, %a : {type}, {type}) outs(%b : {type})
      return
    }}"""


def identity(type):
    return f"func.func @same(%x: {type}) -> {type} {{ return %x : {type} }}"


def two_steps(type="memref<?xf32>"):
    """b += 1 and then c = a + a, which must see the first step wherever a overlaps b."""
    return f"""
    func.func @steps(%a: {type}, %b: {type}, %c: {type}) {{
      %one = arith.constant 1.0 : f32
      linalg.map ins(%b : {type}) outs(%b : {type}) (%old: f32, %unused: f32) {{
        %new = arith.addf %old, %one : f32
        linalg.yield %new : f32
      }}
      linalg.add ins(%a, %a : {type}, {type}) outs(%c : {type})
      return
    }}"""


# Thread i stores to element i * step.
SCATTER = """
func.func @scatter(%a: memref<64xf32>, %step: index) {
  %one = arith.constant 1.0 : f32
  scf.forall (%i) in (64) {
    %at = arith.muli %i, %step : index
    memref.store %one, %a[%at] : memref<64xf32>
  } {mapping = [#gpu.thread<x>]}
  return
}"""

# Host code alone: returns a[i] and sets it to v.
EXCHANGE = """
func.func @exchange(%a: memref<?xf32, strided<[?], offset: ?>>, %i: index, %v: f32) -> f32 {
  %old = memref.load %a[%i] : memref<?xf32, strided<[?], offset: ?>>
  memref.store %v, %a[%i] : memref<?xf32, strided<[?], offset: ?>>
  return %old : f32
}"""
