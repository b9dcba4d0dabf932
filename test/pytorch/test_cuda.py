"""PyTorch's streams, allocator and settings, against a mock driver that logs what it is asked."""

import os
import sys
from pathlib import Path

import pytest
import torch
from calling import SAXPY
from matching import compile
from mocking import Driver, build_driver

import heddle
from bench.drivers import build_thin_runtime
from scripts import tools


def trace(function, *inputs):
    log = Path(os.environ["MOCK_CUDA_LOG"])
    log.write_text("")
    return function(*inputs), log.read_text().splitlines()


def check_stream_and_allocator():
    chain, x = compile(lambda x: (x @ x).softmax(0) @ x), torch.empty(64, 64, device="cuda")
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        chain(x)
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        result, calls = trace(chain, x)
    queued = [call for call in calls if "stream=" in call]
    assert queued and stream.cuda_stream
    assert all("Launch" in call and call.endswith(hex(stream.cuda_stream)) for call in queued), (
        calls
    )
    assert not [call for call in calls if "cuMem" in call or "Synchronize" in call]
    assert torch.cuda.memory_allocated() == before + result.nbytes
    # The workspace came from there too, and went back.
    assert torch.cuda.max_memory_allocated() > before + result.nbytes


def check_tf32():
    def takes_tf32(function, *shapes):
        Path(os.environ["MOCK_CUDA_PTX"]).write_text("")
        function(*(torch.empty(shape, device="cuda") for shape in shapes))
        ptx = Path(os.environ["MOCK_CUDA_PTX"]).read_text()
        assert ".entry" in ptx
        return ".tf32" in ptx

    product = compile(lambda a, b: a @ b), (128, 128), (128, 128)
    convolution = compile(lambda a, b: torch.conv2d(a, b)), (2, 32, 18, 18), (64, 32, 3, 3)
    assert (takes_tf32(*product), takes_tf32(*convolution)) == (False, True)
    # Dynamo has no guard on this one.
    torch.backends.cudnn.allow_tf32 = False
    assert not takes_tf32(*convolution)
    torch.set_float32_matmul_precision("high")
    assert (takes_tf32(*product), takes_tf32(*convolution)) == (True, False)


def check_scalars_of_the_host_wait_for_nothing():
    scale, inputs = compile(lambda x, y: x * y), (torch.empty(64, device="cuda"), torch.tensor(2.0))
    scale(*inputs)
    queued = [call for call in trace(scale, *inputs)[1] if "stream=" in call or "Synch" in call]
    assert [call.split()[0] for call in queued] == ["cuLaunchKernel"]


def check_kernels_keep_tensors_for_other_streams():
    saxpy = heddle.compile(SAXPY)
    x, y = (torch.empty(4096, device="cuda") for _ in range(2))
    with torch.cuda.stream(torch.cuda.Stream()):
        saxpy(2, x, y)
    address = x.data_ptr()
    del x
    assert address not in [one.data_ptr() for one in map(torch.empty_like, [y] * 4)]
    with pytest.raises(heddle.ArgumentError, match="resolve_neg"):
        saxpy(2, torch._neg_view(torch.empty_like(y)), y)


def test_in_a_process_with_the_mock_driver(tmp_path):
    driver = Driver(build_driver("mock_cuda.c", tmp_path), tmp_path)
    path = [tools.BUILD_DIR / "python", tools.ROOT, tools.ROOT / "test" / "python"]
    driver.env |= build_thin_runtime(tmp_path) | {"PYTHONPATH": ":".join(map(str, path))}
    driver.run(sys.executable, __file__)


if __name__ == "__main__":
    check_stream_and_allocator()
    check_tf32()
    check_scalars_of_the_host_wait_for_nothing()
    check_kernels_keep_tensors_for_other_streams()
