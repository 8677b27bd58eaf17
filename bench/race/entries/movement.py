"""Copies, gathers and scatters, resizing and sampling."""

from collections.abc import Iterator

import numpy as np

from bench.race.layer import (
    Entry,
    Layer,
    Operand,
    bools,
    f16,
    f32,
    f64,
    given,
    i32,
    i64,
    lite,
    onnx,
    qi8,
    qu8,
    u8,
)


def _int32(*values: int | list[int]) -> Operand:
    return given(np.array(values), "int32")


def _transposes() -> Iterator[Entry]:
    cases = [
        (f32(1, 3, 224, 224), (0, 2, 3, 1)),
        (f32(1, 224, 224, 3), (0, 3, 1, 2)),
        (u8(1, 480, 640, 3), (0, 3, 1, 2)),
        (u8(1, 3, 480, 640), (0, 2, 3, 1)),
        (f32(1, 64, 56, 56), (0, 2, 3, 1)),
        (u8(1, 56, 56, 64), (0, 3, 1, 2)),
        (f32(1, 128, 12, 64), (0, 2, 1, 3)),
        (f32(1, 128, 12, 64), (0, 2, 3, 1)),
        (f32(1, 84, 8400), (0, 2, 1)),
        (f32(1, 2, 48000), (0, 2, 1)),
        (f32(1024, 1024), (1, 0)),
        (i64(512, 300), (1, 0)),
    ]
    for x, order in cases:
        yield onnx("Transpose", x, perm=order), lite("TRANSPOSE", x, _int32(*order))
    yield onnx("Transpose", f16(1, 512, 384), perm=(0, 2, 1))
    groups = onnx("Reshape", f32(1, 116, 28, 28), given([1, 2, 58, 28, 28]))
    yield onnx("Reshape", onnx("Transpose", groups, perm=(0, 2, 1, 3, 4)), given([1, 116, 28, 28]))
    for channels, block, mode in ((12, 2, "CRD"), (27, 3, "CRD"), (48, 4, "CRD"), (64, 2, "DCR")):
        yield onnx("DepthToSpace", f32(1, channels, 90, 90), blocksize=block, mode=mode)
    yield onnx("SpaceToDepth", f32(1, 3, 320, 320), blocksize=2)
    yield lite("DEPTH_TO_SPACE/DepthToSpace", f32(1, 90, 90, 27), blockSize=3)
    yield lite("DEPTH_TO_SPACE/DepthToSpace", qi8(1, 180, 180, 12), blockSize=2)
    yield lite("SPACE_TO_DEPTH/SpaceToDepth", f32(1, 320, 320, 3), blockSize=2)
    yield lite("SPACE_TO_BATCH_ND", f32(1, 32, 32, 96), _int32(2, 2), _int32([2, 2], [2, 2]))
    yield lite("BATCH_TO_SPACE_ND", f32(4, 16, 16, 96), _int32(2, 2), _int32([0, 0], [0, 0]))


def _slice(x: Operand, axis: int, start: int, end: int, stride: int = 1) -> Layer:
    return onnx("Slice", x, *(given([each]) for each in (start, end, axis, stride)))


def _copies() -> Iterator[Entry]:
    for x, axis in ((f32(1, 64, 40, 40), 1), (f32(1, 40, 40, 64), 3), (f32(1, 8400, 1), 2)):
        parts = [x] * 4
        yield (
            onnx("Concat", *parts, axis=axis),
            lite("CONCATENATION/Concatenation", *parts, axis=axis),
        )
    yield lite("CONCATENATION/Concatenation", qi8(1, 40, 40, 24), qi8(1, 40, 40, 24), axis=3)
    for x, count in ((f32(1, 128, 2304), 3), (f32(1, 8400, 4), 4)):
        yield onnx("Split", x, axis=2, num_outputs=count).giving(*[f32] * count)
    yield _slice(f32(1, 12, 512, 64), 3, 32, 64)
    yield _slice(f32(1, 12, 512, 64), 3, 0, 64, 2)
    yield _slice(f32(1, 8400, 85), 2, 0, 4)
    yield _slice(u8(1, 480, 640, 3), 3, 2, -4, -1)
    yield _slice(f32(1, 4, 48000), 2, -1, -48001, -1)
    yield lite("REVERSE_V2", f32(1, 300, 512), _int32(1))
    for mode in ("constant", "reflect", "edge"):
        yield onnx("Pad", f32(1, 32, 64, 64), given([0, 0, 2, 2] * 2), mode=mode)
    yield onnx("Pad", f32(1, 1, 160000), given([0, 0, 200] * 2), mode="reflect")
    yield lite("PAD", f32(1, 224, 224, 3), _int32([0, 0], [0, 0], [0, 0], [0, 1]))
    yield lite("PAD", qi8(1, 56, 56, 96), _int32([0, 0], [0, 1], [0, 1], [0, 0]))
    yield onnx("Tile", f32(1, 256, 64), given([4, 1, 2]))
    yield onnx("Tile", f32(8400, 1), given([1, 4]))
    yield onnx("Expand", f32(1, 2, 1, 512, 64), given([1, 2, 4, 512, 64]))
    yield onnx("Expand", bools(1, 1, 1, 512), given([1, 1, 512, 512]))
    yield onnx("Expand", i64(512, 1), given([512, 128]))
    yield onnx("Trilu", f32(512, 512))
    yield onnx("OneHot", i64(512).within(0, 256), given(256), given([0, 1], "float32"))


def _indexing() -> Iterator[Entry]:
    for x, count, axis in (
        (f32(8000, 384), 128, 0),
        (f32(64, 4000), 1000, 1),
        (f32(8400, 4), 3000, 0),
    ):
        picks = i64(count).within(0, x.shape[axis])
        yield onnx("Gather", x, picks, axis=axis), lite("GATHER/Gather", x, picks, axis=axis)
    yield onnx("Gather", f32(256), i64(256, 256).within(0, 256))
    yield onnx("Gather", f32(1, 8400, 6), given(4), axis=2)
    for x, axis in ((f32(12, 128, 512), 2), (f32(1, 2000, 64), 1), (u8(256, 1024), 1)):
        shape = (*x.shape[:axis], x.shape[axis] // 4, *x.shape[axis + 1 :])
        picks = i64(*shape).within(0, x.shape[axis])
        yield onnx("GatherElements", x, picks, axis=axis)
        yield onnx("ScatterElements", x, picks, x(*shape), axis=axis)
    nodes, edges = f32(2000, 32), i64(8000, 32).within(0, 2000)
    for reduction in ("add", "max"):
        yield onnx("ScatterElements", nodes, edges, f32(8000, 32), reduction=reduction)
    for x in (f32(200, 200), f32(200, 200, 32)):
        points = i64(5000, 2).within(0, 200)
        yield onnx("GatherND", x, points), lite("GATHER_ND", x, points)
        yield onnx("ScatterND", x, points, f32(5000, *x.shape[2:]), reduction="add")
    yield onnx("ScatterND", f32(1024, 256), given(np.arange(0, 1024, 4)[:, None]), f32(256, 256))
    start = i32(4).within(0, 100)
    yield lite("DYNAMIC_UPDATE_SLICE", f32(1, 4, 512, 64), f32(1, 4, 1, 64), start)
    yield lite("DYNAMIC_UPDATE_SLICE", f32(1, 128, 128, 8), f32(1, 32, 32, 8), start)
    yield onnx("ReverseSequence", f32(200, 8, 128), i64(8).within(100, 200))
    yield onnx("ReverseSequence", f32(200, 160), i64(160).within(100, 200))
    yield onnx("SpaceToDepth", f32(1, 128, 32, 32), blocksize=2)
    yield onnx("NonZero", bools(256, 256)), lite("WHERE", bools(256, 256)).giving(i64)
    yield onnx("NonZero", onnx("Greater", f32(100000), given(3.9, "float32")))
    yield onnx("Compress", f32(8400, 6), bools(8400), axis=0)
    for each in (i64, f32):
        yield onnx("Range", given(0, each.dtype), each.within(50000, 50001), given(1, each.dtype))


def _resize(x: Operand, *sizes: int, **attributes: object) -> Layer:
    return onnx("Resize", x, None, None, given(sizes), **attributes)


def _resizing() -> Iterator[Entry]:
    for mode in ("nearest", "linear", "cubic"):
        yield _resize(f32(1, 64, 40, 40), 1, 64, 80, 80, mode=mode)
        yield _resize(f32(1, 3, 480, 640), 1, 3, 224, 224, mode=mode)
    yield _resize(f32(1, 1, 128, 128), 1, 1, 512, 512, mode="linear")
    yield _resize(f32(1, 3, 480, 640), 1, 3, 224, 224, mode="linear", antialias=1)
    yield _resize(f32(1, 9, 200), 1, 9, 60000, mode="linear")
    yield _resize(f32(1, 8, 16, 16, 16), 1, 8, 32, 32, 32, mode="linear")
    yield _resize(f16(1, 64, 40, 40), 1, 64, 80, 80, mode="linear")
    yield _resize(u8(1, 3, 240, 320), 1, 3, 480, 640, mode="nearest")
    yield _resize(u8(1, 3, 480, 640), 1, 3, 224, 224, mode="linear").within(0.01)
    yield _resize(u8(1, 480, 640, 3), 1, 224, 224, 3, mode="linear").within(0.01)
    yield _resize(qu8(1, 64, 40, 40), 1, 64, 80, 80, mode="linear")
    cases = ((f32(1, 33, 33, 21), 129), (f32(1, 128, 128, 1), 512), (f32(1, 480, 640, 3), 224))
    for x, side in (*cases, (qi8(1, 32, 32, 128), 64), (qu8(1, 480, 640, 3), 224)):
        for kind in ("BILINEAR/ResizeBilinear", "NEAREST_NEIGHBOR/ResizeNearestNeighbor"):
            yield lite(f"RESIZE_{kind}", x, _int32(side, side), halfPixelCenters=True)


def _sampling() -> Iterator[Entry]:
    grid = f32.within(-1.05, 1.05)
    for mode in ("linear", "nearest", "cubic"):
        yield onnx("GridSample", f32(1, 3, 128, 128), grid(1, 128, 128, 2), mode=mode)
    yield onnx("GridSample", f32(8, 32, 40, 40), grid(8, 300, 4, 2))
    yield onnx("GridSample", f32(400, 1, 48, 64), grid(400, 9, 9, 2), align_corners=1)
    yield onnx("GridSample", f32(1, 16, 64, 64), grid(1, 64, 64, 2), padding_mode="border")
    yield onnx("GridSample", f32(1, 8, 16, 32, 32), grid(1, 16, 32, 32, 3))
    yield onnx("GridSample", f64(1, 3, 64, 64), f64(1, 64, 64, 2).within(-1, 1))
    corners = np.random.default_rng(0).uniform(0, 24, (50, 2, 2)).cumsum(1).reshape(50, 4)
    regions = given(corners, "float32"), given(np.zeros(50))
    for mode in ("avg", "max"):
        cells = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
        yield onnx("RoiAlign", f32(1, 128, 50, 50), *regions, mode=mode, **cells)


def entries() -> Iterator[Entry]:
    for family in (_transposes, _copies, _indexing, _resizing, _sampling):
        yield from family()
