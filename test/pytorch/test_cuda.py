"""PyTorch's streams, allocator and settings, against a mock driver that logs what it is asked."""

import os
import sys
from pathlib import Path

import torch
from matching import compile
from mocking import Driver, build_driver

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
        torch._dynamo.reset()
        compile(function)(*(torch.empty(shape, device="cuda") for shape in shapes))
        return ".tf32" in Path(os.environ["MOCK_CUDA_PTX"]).read_text()

    product = torch.mm, (128, 128), (128, 128)
    convolution = torch.conv2d, (2, 32, 18, 18), (64, 32, 3, 3)
    assert (takes_tf32(*product), takes_tf32(*convolution)) == (False, True)
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.allow_tf32 = False
    assert (takes_tf32(*product), takes_tf32(*convolution)) == (True, False)


def test_in_a_process_with_the_mock_driver(tmp_path):
    driver = Driver(build_driver("mock_cuda.c", tmp_path), tmp_path)
    path = [tools.BUILD_DIR / "python", tools.ROOT, tools.ROOT / "test" / "python"]
    driver.env |= build_thin_runtime(tmp_path) | {"PYTHONPATH": ":".join(map(str, path))}
    driver.run(sys.executable, __file__)


if __name__ == "__main__":
    check_stream_and_allocator()
    check_tf32()
