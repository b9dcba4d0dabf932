"""Objects for the CPU device, linked into C programs with the runtime library alone."""

import numpy as np
import pytest

from scripts.tools import RUNTIME_LIBRARY, run

pytestmark = pytest.mark.links

ROW = 16384
SPECIALIZED = f"--input=2x{ROW}xf32"


def printed(program, *arguments):
    return np.array(run(program, *arguments).stdout.split(), dtype=np.float64)


@pytest.mark.parametrize(
    ("rows", "columns", "stride"), [(1, 1, 1), (3, 70, 75), (2, 1500, 1500), (0, 8, 8), (4, 0, 8)]
)
def test_dynamic_sizes_and_strides(link_program, rows, columns, stride):
    offset = rows * stride
    count = offset + rows * columns + 5
    expected = np.arange(count, dtype=np.float32)
    matrix = expected[:offset].reshape(rows, stride)[:, :columns]
    expected[offset:-5] = 2.5 * matrix.ravel()

    actual = printed(link_program("scale", "cpu"), count, rows, columns, stride, offset)

    np.testing.assert_array_equal(actual, expected)


def test_overlap_of_one_element_is_refused(link_program):
    # The input's last element is number 2 * 10 + 7.
    program = link_program("scale", "cpu")
    run(program, 100, 3, 8, 10, 28)
    assert "argument 2 overlaps argument 1" in run(program, 100, 3, 8, 10, 27, status=2).stderr


def test_negative_size_is_refused(link_program):
    assert "negative" in run(link_program("scale", "cpu"), 100, -3, 8, 8, 50, status=2).stderr


@pytest.mark.parametrize(("count", "is_stored"), [(1, False), (1000, False), (1000, True)])
def test_buffer_and_scalar_results(link_program, count, is_stored):
    size, stride, last, *values = printed(
        link_program("squares", "cpu", is_stored=is_stored), count
    )
    assert (size, stride, last) == (count, 1, (count - 1) ** 2)
    np.testing.assert_array_equal(values, np.arange(count) ** 2)


@pytest.mark.parametrize(
    ("flags", "offset", "is_stored"), [([], 1, False), ([SPECIALIZED], 0, False), ([], 1, True)]
)
def test_dynamic_shared_memory(link_program, flags, offset, is_stored):
    expected = np.arange(offset + 2 * ROW)
    expected[offset:] = expected[offset:].reshape(2, ROW)[:, ::-1].ravel()
    actual = printed(link_program("reverse", "cpu", *flags, is_stored=is_stored), offset, 3, 0)
    np.testing.assert_array_equal(actual, expected)


def test_specialized_object_refuses_a_misaligned_buffer(link_program):
    program = link_program("reverse", "cpu", SPECIALIZED)
    assert "argument 0 is not aligned" in run(program, 1, 1, 0, status=2).stderr


def test_header_is_also_cpp(link_program, tmp_path):
    # Linking fails unless the header gives the function C linkage.
    folder = link_program("reverse", "cpu").parent
    source = '#include "kernel.h"\nint main() { return heddle_reverse(nullptr, nullptr) ? 7 : 0; }'
    inputs = ["-xc++", "-", "-xnone", folder / "kernel.o", RUNTIME_LIBRARY, "-pthread", "-ldl"]
    run("g++", "-Wall", "-Werror", "-I", folder, *inputs, "-o", tmp_path / "main", stdin=source)
    assert run(tmp_path / "main", status=None).returncode == 7
