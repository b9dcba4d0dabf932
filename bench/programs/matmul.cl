// The same as matmul.mlir, in OpenCL.
kernel void matmul(global const float *a, global const float *b,
                   global float *c) {
  local float sa[16][16], sb[16][16];
  int x = get_local_id(0), y = get_local_id(1);
  int col = get_global_id(0), row = get_global_id(1);
  for (int tile = 0; tile < 128; tile += 16) {
    sa[y][x] = a[row * 128 + tile + x];
    sb[y][x] = b[(tile + y) * 128 + col];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = c[row * 128 + col];
    for (int k = 0; k < 16; ++k)
      sum = fma(sa[y][k], sb[k][x], sum);
    c[row * 128 + col] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}
