// What the kernel of own-ids.mlir computes.
func.func @main(%a: memref<4x64xindex>, %b: memref<4x64xindex>) {
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 64 {
      affine.store %j, %a[%i, %j] : memref<4x64xindex>
      affine.store %j, %b[%i, 63 - %j] : memref<4x64xindex>
    }
  }
  return
}
