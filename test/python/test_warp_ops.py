"""Hand-written kernels with the ops that lanes and warps run together."""

import numpy as np
import pytest
from checking import copy, launch, load, only, store
from running import by_hand, same

LANES = np.arange(32)
VALUES = np.random.default_rng(0).integers(0, 6, (4, 32), np.int32)
ALL = "%all = arith.constant -1 : i32\n"
ODD = "%bit = arith.trunci %v : i32 to i1\n"


def ballot(flags):
    return (flags.astype(np.uint32) << LANES.astype(np.uint32)).sum(-1, np.uint32).view(np.int32)


def vote(kind):
    return f"{ALL}{ODD}%b = nvvm.vote.sync {kind} %all, %bit -> i1\n%r = arith.extui %b : i1 to i32"


def shfl(kind, clamp):
    return f"""{ALL}%c = arith.constant {clamp} : i32
    %r = nvvm.shfl.sync {kind} %all, %v, %three, %c : i32 -> i32"""


@pytest.mark.on_device
@pytest.mark.parametrize(
    ("ops", "expected"),
    [
        (f"{ALL}{ODD}%r = nvvm.vote.sync ballot %all, %bit -> i32", ballot(VALUES % 2)[:, None]),
        (vote("any"), 1),
        (vote("all"), 0),
        (vote("uni"), 0),
        (
            f"{ALL}%r = nvvm.match.sync any %all, %v : i32 -> i32",
            ballot(VALUES[:, :, None] == VALUES[:, None]),
        ),
        ("%r, %ok = gpu.rotate %v, 5, 32 : i32", np.roll(VALUES, -5, 1)),
        (
            "%s, %ok = gpu.rotate %v, 1, 8 : i32\n%r = arith.select %ok, %s, %v : i32",
            VALUES[:, np.where(LANES < 8, (LANES + 1) % 8, LANES)],
        ),
        ("%r = gpu.subgroup_broadcast %v, specific_lane %three : i32", VALUES[:, 3:4]),
        ("%r = gpu.subgroup_broadcast %v, first_active_lane : i32", VALUES[:, :1]),
        (shfl("idx", 0x181F), VALUES[:, LANES // 8 * 8 + 3]),
        (shfl("up", 0x1800), VALUES[:, np.where(LANES % 8 < 3, LANES, LANES - 3)]),
        (shfl("down", 0x181F), VALUES[:, np.where(LANES % 8 > 4, LANES, LANES + 3)]),
        (shfl("bfly", 0x1F), VALUES[:, LANES ^ 3]),
    ],
)
def test_exchanges(run, ops, expected):
    result = run(by_hand(ops), VALUES.reshape(2, 64))["arg0"].reshape(4, 32)
    same(result, np.broadcast_to(expected, (4, 32)).astype(np.int32))


def warp(arguments, body, shared=""):
    return f"""func.func @main({arguments}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c32 = arith.constant 32 : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%l, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {shared} {{
        {body}
        gpu.terminator
      }}
      return
    }}"""


@pytest.mark.on_device
@pytest.mark.parametrize(
    ("element", "total", "m", "k"),
    [
        *[("f16", "f32", 16, 16), ("f16", "f16", 16, 8), ("bf16", "f32", 16, 16)],
        *[("f32", "f32", 16, 8), ("i8", "i32", 16, 32), ("f64", "f64", 8, 4)],
    ],
)
def test_mma_sync(run, element, total, m, k):
    """The arguments are each lane's registers, laid out as NVIDIA's manual has them."""
    dtypes = {"f16": "f2", "bf16": "f4", "f32": "f4", "f64": "f8", "i8": "i1", "i32": "i4"}
    each = {"i8": 4, "f16": 2, "bf16": 2}.get(element, 1)
    rng = np.random.default_rng(1)
    a, b, c = (rng.integers(-3, 4, shape) for shape in [(m, k), (8, k), (m, 8)])

    def registers(matrix, width, name):
        tiles = matrix.reshape(-1, 8, matrix.shape[1] // (4 * width), 4, width)
        return tiles.transpose(1, 3, 2, 0, 4).reshape(32, -1, width).astype(dtypes[name])

    arrays = [registers(a, each, element), registers(b, each, element), registers(c, 2, total)]
    shapes = [
        f"{x.shape[1]}x{x.shape[2]}x{name}"
        for x, name in zip(arrays, [element, element, total], strict=True)
    ]
    loads = [
        f"%v{n} = vector.load %a{n}[%l, %c0, %c0] : memref<32x{shape}>, vector<{shape}>"
        for n, shape in enumerate(shapes)
    ]
    options = f"mmaShape = [{m}, 8, {k}]" + ", tf32Enabled" * (element == "f32")
    types = [f"vector<{shape}>" for shape in shapes]
    body = f"""{chr(10).join(loads)}
      %r = nvgpu.mma.sync(%v0, %v1, %v2) {{{options}}} : ({", ".join(types)}) -> {types[2]}
      vector.store %r, %a2[%l, %c0, %c0] : memref<32x{shapes[2]}>, {types[2]}"""
    program = warp(", ".join(f"%a{n}: memref<32x{shape}>" for n, shape in enumerate(shapes)), body)
    same(run(program, *arrays)["arg2"], registers(a @ b.T + c, 2, total))


TILE = "memref<32x8xf16, #gpu.address_space<workgroup>>"
ROWS = np.arange(256, dtype=np.float16).reshape(32, 8)


def fragments(is_transposed):
    tiles = ROWS.reshape(4, 8, 8)
    tiles = tiles.transpose(0, 2, 1) if is_transposed else tiles
    return tiles.reshape(4, 32, 2).transpose(1, 0, 2).copy()


def ldmatrix(is_transposed, barrier="gpu.barrier"):
    body = f"""%row = vector.load %a[%l, %c0] : memref<32x8xf16>, vector<8xf16>
      %other = arith.xori %l, %c1 : index
      vector.store %row, %tile[%other, %c0] : {TILE}, vector<8xf16>
      {barrier}
      %r = nvgpu.ldmatrix %tile[%other, %c0]
          {{numTiles = 4 : i32, transpose = {str(is_transposed).lower()}}}
          : {TILE} -> vector<4x2xf16>
      vector.store %r, %b[%l, %c0, %c0] : memref<32x4x2xf16>, vector<4x2xf16>"""
    return warp("%a: memref<32x8xf16>, %b: memref<32x4x2xf16>", body, f"workgroup(%tile : {TILE})")


@pytest.mark.on_device
@pytest.mark.parametrize("is_transposed", [False, True])
def test_ldmatrix(run, is_transposed):
    same(run(ldmatrix(is_transposed), ROWS, "32x4x2xf16")["arg1"], fragments(is_transposed))


def test_the_checker_follows_ldmatrix(check):
    program = ldmatrix(False, barrier="")
    assert check.kinds(program.replace("ldmatrix %tile[%other", "ldmatrix %tile[%l")) == {"race"}
    assert check.kinds(ldmatrix(False).replace("ldmatrix %tile[%other", "ldmatrix %tile[%c32")) == {
        "out-of-bounds"
    }


@pytest.mark.parametrize("layout", ["row", "col"])
def test_stmatrix(run, layout):
    loads = "\n".join(
        f"%i{n} = arith.constant {n} : index\n%w{n} = memref.load %b[%l, %i{n}] : memref<32x4xi32>"
        for n in range(4)
    )
    body = f"""{loads}
      %base = memref.extract_aligned_pointer_as_index %tile : {TILE} -> index
      %address = affine.apply affine_map<(l, p) -> (p + l * 16)>(%l, %base)
      %word = arith.index_cast %address : index to i64
      %to = llvm.inttoptr %word : i64 to !llvm.ptr<3>
      nvvm.stmatrix %to, %w0, %w1, %w2, %w3 {{layout = #nvvm.mma_layout<{layout}>,
          shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>,
          eltType = #nvvm.ld_st_matrix_elt_type<b16>}} : !llvm.ptr<3>, i32, i32, i32, i32
      gpu.barrier
      %row = vector.load %tile[%l, %c0] : {TILE}, vector<8xf16>
      vector.store %row, %a[%l, %c0] : memref<32x8xf16>, vector<8xf16>"""
    program = warp("%a: memref<32x8xf16>, %b: memref<32x4xi32>", body, f"workgroup(%tile : {TILE})")
    same(run(program, "32x8xf16", fragments(layout == "col").view(np.int32)[..., 0])["arg0"], ROWS)


START = "%t = nvgpu.device_async_copy %a[%tx], %tile[%tx], 1 : !row to !tile"
COMMIT = "%g = nvgpu.device_async_create_group %t"
WAIT, BARRIER = "nvgpu.device_async_wait %g", "gpu.barrier"
EMPTY = "%h = nvgpu.device_async_create_group"
ALL_BUT_ONE = WAIT + " {numGroups = 1 : i32}"
OWN, OTHERS = copy("%tile[%tx]"), copy("%tile[%reversed]")


@pytest.mark.parametrize(
    ("ops", "races"),
    [
        ([COMMIT, WAIT, OWN], False),
        ([COMMIT, WAIT, BARRIER, OTHERS], False),
        ([COMMIT, EMPTY, ALL_BUT_ONE, OWN], False),
        ([COMMIT, OWN, WAIT], True),
        ([COMMIT, BARRIER, OTHERS, WAIT], True),
        ([COMMIT, BARRIER, WAIT, OTHERS], True),
        ([COMMIT, ALL_BUT_ONE, OWN], True),
        (["nvvm.cp.async.wait.group 0", OWN], True),
        ([COMMIT, BARRIER, store("%a[%reversed]"), WAIT], True),
    ],
)
def test_an_asynchronous_copy_lasts_until_its_wait(check, ops, races):
    assert check.kinds(launch(START, *ops)) == ({"race"} if races else set())


@pytest.mark.on_device
def test_a_short_copy_is_filled_with_zeros(run):
    start = """%count = arith.remui %tx, %c4 : index
    %t = nvgpu.device_async_copy %a[%quad], %tile[%quad], 4, %count : !row to !tile
    """
    finish = """%v = vector.load %tile[%quad] : !tile, vector<4xi32>
    vector.store %v, %b[%quad] : !row, vector<4xi32>"""
    values = np.arange(1, 257, dtype=np.int32)
    kept = (np.arange(4) < np.arange(64)[:, None] % 4).ravel()
    same(run(launch(start, COMMIT, WAIT, finish), values, values)["arg1"], values * kept)


def handoff(arrive=64, wait=64, reader="%middle"):
    """Warp 0 writes for warp 1, and warp 2 takes no part."""
    ops = f"""%id = arith.constant 1 : i32
    %arrive = arith.constant {arrive} : i32
    %wait = arith.constant {wait} : i32
    %warp = arith.divui %tx, %c32 : index
    %lane = arith.remui %tx, %c32 : index
    %low = arith.cmpi eq, %warp, %c0 : index
    %middle = arith.cmpi eq, %warp, %c1 : index
    %high = arith.cmpi eq, %warp, %c2 : index"""
    return launch(
        ops,
        only(
            "%low",
            f"{load('%a[%lane]')}\n{store('%tile[%lane]', '%v')}\n"
            "nvvm.barrier.arrive id = %id number_of_threads = %arrive",
        ),
        only("%middle", "nvvm.barrier id = %id number_of_threads = %wait"),
        only(reader, copy("%tile[%lane]", "%b[%lane]")),
        threads=96,
    )


@pytest.mark.on_device
def test_a_counted_barrier(run):
    values = np.arange(256, dtype=np.int32)
    same(run(handoff(), values, -values)["arg1"], np.where(values < 32, values, -values))


def test_a_counted_barrier_orders_only_its_warps(check):
    assert check.kinds(handoff()) == set()
    assert check.kinds(handoff(reader="%high")) == {"race"}
    assert "divergent-barrier" in check.kinds(handoff(96, 96))


def test_a_broadcast_among_some_lanes_is_refused(run):
    ops = """%c16 = arith.constant 16 : index
    %high = arith.cmpi uge, %tx, %c16 : index
    %r = scf.if %high -> i32 {
      %s = gpu.subgroup_broadcast %v, first_active_lane : i32
      scf.yield %s : i32
    } else {
      scf.yield %v : i32
    }"""
    assert "needs its whole warp" in run.refusal(by_hand(ops), "2x64xi32")
