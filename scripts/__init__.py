"""Code that the tests, the demo, the GPU kit, the fuzzer and the benchmarks share."""
