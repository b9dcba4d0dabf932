"""A program is loaded once: what each call then asks of the driver, and what it computes."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_ulonglong, c_void_p

import numpy as np
import pytest
from hosting import layers, run_hosted
from running import floats, same

from scripts import tools

pytestmark = pytest.mark.links

STREAM, OTHER, CAPTURED = 0x50, 0x60, 0xCA


def on_mock(body):
    def test(driver, layers_library):
        run_hosted(driver.run, body, layers_library("cuda"), "cuda", driver.env)

    test.body = body
    return test


def on_device(body):
    @pytest.mark.on_device
    def test(device, layers_library):
        env = {}
        run_hosted(lambda *c: tools.run(*c, env=env), body, layers_library(device), device, env)

    test.body = body
    return test


def names(calls):
    return [call.split()[0] for call in calls]


@on_mock
def test_a_warm_call_allocates_its_result_and_replays_one_graph(host):
    inputs = [host.upload(floats(8)) for _ in range(3)]
    cold = names(host.trace(host.run, inputs[0], STREAM))
    assert (cold.count("cuMemcpyHtoDAsync_v2"), cold.count("cuLaunchKernel")) == (1, 3)
    assert names(host.trace(host.run, inputs[1], STREAM)).count("cuGraphAddKernelNode_v2") == 3
    # Only the first launch sees the input, and only the last the result.
    assert host.trace(host.run, inputs[2], STREAM) == [
        "cuMemAllocFromPoolAsync 256 stream=0x50",
        "cuGraphExecKernelNodeSetParams_v2 1",
        "cuGraphExecKernelNodeSetParams_v2 3",
        "cuGraphLaunch 3 stream=0x50",
    ]


@on_mock
def test_streams_share_constants_but_no_workspace(host):
    x = host.upload(floats(8))
    host.run(x, STREAM)
    other = host.trace(host.run, x, OTHER)
    assert [call for call in other if "Mem" in call and "Pool" not in call] == ["cuMemAlloc_v2 512"]
    assert "cuMemAlloc_v2" not in names(host.trace(host.run, x, STREAM))


@on_mock
def test_a_captured_call_has_memory_of_its_own_and_never_waits_on_its_stream(host):
    x = host.upload(floats(8))
    for _ in range(2):
        calls = host.trace(host.run, x, CAPTURED)
        assert names(call for call in calls if "stream=0xca" in call) == ["cuLaunchKernel"] * 3
        assert calls.count("cuMemAlloc_v2 512") == 1
        assert calls[0] == "cuThreadExchangeStreamCaptureMode 2"
    assert not host.run(x, CAPTURED).allocation


@on_mock
def test_unloading_frees_everything_and_the_next_call_loads_again(host):
    x = host.upload(floats(8))
    made = names(
        c for stream in (STREAM, STREAM, OTHER, CAPTURED) for c in host.trace(host.run, x, stream)
    )
    freed = names(host.trace(host.call, "heddle_layers_unload"))
    assert freed.count("cuMemFree_v2") == made.count("cuMemAlloc_v2") == 5
    for name in ("cuModuleUnload", "cuGraphDestroy", "cuGraphExecDestroy"):
        assert freed.count(name) == 1
    assert host.trace(host.call, "heddle_layers_unload") == []
    again = names(host.trace(host.run, x, STREAM))
    assert {"cuModuleLoadDataEx", "cuMemcpyHtoDAsync_v2"} <= set(again)


@on_mock
def test_one_free_waits_and_the_other_keeps_the_streams_order(host):
    x = host.upload(floats(8))
    first, second, third = (c_void_p(host.run(x, STREAM).allocation) for _ in range(3))
    assert host.trace(host.call, "heddleFree", 0, first) == ["cuCtxSynchronize", "cuMemFree_v2"]
    in_order = host.trace(host.call, "heddleFreeAsync", 0, second, c_void_p(STREAM))
    assert in_order == ["cuMemFreeAsync stream=0x50"]
    # A capture cannot hold the free, so the next one that waits does it.
    assert host.trace(host.call, "heddleFreeAsync", 0, third, c_void_p(CAPTURED)) == []
    assert host.trace(host.call, "heddleFree", 0, x).count("cuMemFree_v2") == 2


@on_mock
def test_each_gpu_has_its_own_copy_which_is_freed_in_its_own_context(host):
    # The mock refuses to free in another context than the one that allocated.
    x = host.upload(floats(8))
    result = host.run(x, STREAM)
    second, current = c_void_p(), c_void_p()
    host.cuda("cuDevicePrimaryCtxRetain", byref(second), 1)
    host.cuda("cuCtxSetCurrent", second)
    calls = names(host.trace(host.run, host.upload(floats(8)), STREAM))
    assert {"cuModuleLoadDataEx", "cuMemcpyHtoDAsync_v2", "cuMemAlloc_v2"} <= set(calls)
    freeing = names(host.trace(host.call, "heddleFree", 0, x))
    assert freeing == ["cuCtxSetCurrent", "cuCtxSynchronize", "cuMemFree_v2", "cuCtxSetCurrent"]
    host.call("heddleFreeAsync", 0, c_void_p(result.allocation), c_void_p(STREAM))
    assert names(host.trace(host.call, "heddle_layers_unload")).count("cuModuleUnload") == 2
    host.cuda("cuCtxGetCurrent", byref(current))
    assert current.value == second.value


@on_device
def test_results_are_right_as_addresses_change_and_after_unloading(host):
    arrays = [floats(8) + turn for turn in range(8)]
    results = [host.run(host.upload(array)) for array in arrays[:5]]
    host.call("heddle_layers_unload")
    results += [host.run(host.upload(array)) for array in arrays[5:]]
    for array, result in zip(arrays, results, strict=True):
        same(host.read(result), layers(array))


@on_device
def test_several_threads_may_call_at_once(host):
    def work(number):
        for turn in range(50):
            array = np.full(8, 100 * number + turn, np.float32)
            same(host.read(host.run(host.upload(array))), layers(array))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@on_device
def test_a_captured_call_runs_at_each_launch_of_the_callers_graph(host):
    x = host.upload(floats(8))
    if not host.driver:
        # The CPU device has no graphs, and runs each call at once.
        return same(host.read(host.run(x, STREAM)), layers(floats(8)))
    stream, graph, executable = c_void_p(), c_void_p(), c_void_p()
    host.cuda("cuStreamCreate", byref(stream), 1)
    host.cuda("cuStreamBeginCapture_v2", stream, 0)
    result = host.run(c_void_p(host.run(x, stream.value).data), stream.value)
    host.cuda("cuStreamEndCapture", stream, byref(graph))
    host.cuda("cuGraphInstantiateWithFlags", byref(executable), graph, c_ulonglong(0))
    for turn in range(3):
        host.write(x, floats(8) + turn)
        host.cuda("cuGraphLaunch", executable, stream)
        same(host.read(result, stream.value), layers(layers(floats(8) + turn)))
