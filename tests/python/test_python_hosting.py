"""Living in someone else's program: its files are overwritten, it is interrupted, and it forks."""

import os
import shutil
import signal
import threading

import numpy as np
import onnx
import pytest
import ulna
from numpy.testing import assert_array_equal
from onnx import helper, numpy_helper
from python_models import DEMO

SIZE = 128
IDS = np.int64([3, 100])
TABLE = np.arange(SIZE * SIZE, dtype=np.float32).reshape(SIZE, SIZE)
EXPECTED = TABLE[IDS] * 2 + 1


def write_model(folder, **how):
    """Has a large constant that is read as it is, a large one that is packed, and a small one."""
    constants = {"table": TABLE, "w": 2 * np.eye(SIZE, dtype="f"), "one": np.ones(SIZE, "f")}
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["table", "ids"], ["rows"], name="look_up"),
            helper.make_node("MatMul", ["rows", "w"], ["twice"]),
            helper.make_node("Add", ["twice", "one"], ["y"]),
        ],
        "main",
        [helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, ["count"])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["count", SIZE])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph), folder / "model.onnx", **how)
    return folder / "model.onnx"


@pytest.fixture
def path(tmp_path):
    return write_model(tmp_path)


@pytest.fixture
def packed(path):
    ulna.load(path).save(path.with_suffix(".ulna"), pack=True)
    return path.with_suffix(".ulna")


def overwrite(folder, keeps_size):
    for file in folder.iterdir():
        file.write_bytes(b"\x7f" * file.stat().st_size * keeps_size)
        os.utime(file, (0, 0))  # The clock may not have ticked since the file was made.


@pytest.mark.parametrize("keeps_size", [False, True])
@pytest.mark.parametrize("backends", ["cpu", "ref"])
@pytest.mark.parametrize("form", ["onnx", "external", "ulna"])
def test_a_session_outlives_its_files(tmp_path, form, backends, keeps_size):
    path = write_model(tmp_path, save_as_external_data=form == "external")
    if form == "ulna":
        ulna.load(path).save(path := path.with_suffix(".ulna"))
    session = ulna.load(path, backends=backends)
    overwrite(tmp_path, keeps_size)
    assert_array_equal(session.run(ids=IDS), [EXPECTED])
    assert_array_equal(session.clone().run(IDS[:1]), [EXPECTED[:1]])
    assert "look_up" in session.steps()[0].layers
    with pytest.raises(ulna.FileError, match="has changed since it was opened"):
        session.save(tmp_path / "again.ulna")


def write_one_node(folder, node, input_type, **constants):
    graph = helper.make_graph(
        [node],
        "main",
        [helper.make_tensor_value_info("x", input_type, None)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph), folder / "model.onnx", save_as_external_data=True)
    return folder / "model.onnx"


@pytest.mark.parametrize(
    ("values", "last", "is_narrow"),
    [
        ([-0.0, 2.0**100, 2.0**-100, -np.inf, 1.5], 3, True),
        ([-0.0, 2047, -65504, 2.0**-24, 1.5], 3, True),
        ([-0.0, 2047, -65504, 2.0**-24, 1.5], 2.0**100, False),
        ([-0.0, 2.0**100, 2.0**-100, -np.inf, 1.5], 2049, False),
    ],
    ids=["bfloat16", "float16", "not_float16", "not_bfloat16"],
)
def test_a_table_takes_half_the_memory_if_that_loses_nothing(tmp_path, values, last, is_narrow):
    table = np.resize(np.float32(values), (4099, 257))
    table[-1, -1] = last
    gather = helper.make_node("Gather", ["table", "x"], ["y"])
    path = write_one_node(tmp_path, gather, onnx.TensorProto.INT64, table=table)
    session = ulna.load(path, max_memory="3M" if is_narrow else "5M")
    overwrite(tmp_path, keeps_size=False)
    ids = np.int64([0, 1020, 4081, -1])
    assert_array_equal(session.run(ids)[0].view(np.uint32), table[ids].view(np.uint32))


@pytest.mark.parametrize("backends", ["cpu", "ref"])
@pytest.mark.parametrize("form", ["onnx", "ulna"])
@pytest.mark.parametrize("columns", [64, 1024])
def test_the_scales_of_blocks_outlive_their_file(tmp_path, columns, form, backends):
    sizes = {"K": 256, "N": columns, "block_size": 32}
    node = helper.make_node("MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", **sizes)
    nines = np.full((columns, 8, 16), 0x99, np.uint8)  # One above the zero point.
    scales = np.arange(columns * 8, dtype=np.float32).reshape(columns, 8)
    path = write_one_node(tmp_path, node, onnx.TensorProto.FLOAT, w=nines, s=scales)
    if form == "ulna":
        ulna.load(path).save(path := path.with_suffix(".ulna"))
    first = ulna.load(path, backends=backends)
    second = first.for_signature(first.signatures[0])
    del first
    overwrite(tmp_path, keeps_size=False)
    assert_array_equal(second.run(np.ones((1, 256), np.float32))[0], [32 * scales.sum(1)])


def test_the_sessions_of_all_signatures_share_one_memory_limit(tmp_path):
    table = np.random.default_rng(0).random((1024, 512), np.float32)
    gather = helper.make_node("Gather", ["table", "x"], ["y"])
    path = write_one_node(tmp_path, gather, onnx.TensorProto.INT64, table=table)
    session = ulna.load(path, max_memory="3M")
    with pytest.raises(ulna.OutOfMemoryError):
        session.for_signature(session.signatures[0])


def test_a_quantized_session_outlives_its_file(tmp_path):
    session = ulna.load(shutil.copy(DEMO, tmp_path))
    overwrite(tmp_path, keeps_size=False)
    picture = np.arange(28 * 28).astype(np.int8).reshape(1, 28, 28, 1)
    assert_array_equal(session.run(picture), ulna.load(DEMO).run(picture))


@pytest.mark.parametrize("keeps_size", [False, True])
def test_a_file_that_stays_mapped_fails_the_next_run_once_it_changes(path, packed, keeps_size):
    sessions = ulna.load(path, mmap=True), ulna.load(packed)
    for session in sessions:
        assert_array_equal(session.run(IDS), [EXPECTED])
    overwrite(path.parent, keeps_size)
    for session in sessions:
        with pytest.raises(ulna.FileError, match=r"model\.\w+: the file has changed"):
            session.run(IDS)


def test_a_change_shows_in_more_files_than_can_stay_open(packed):
    descriptors = len(os.listdir("/dev/fd"))
    sessions = [ulna.load(packed, threads=1) for _ in range(100)]
    assert len(os.listdir("/dev/fd")) <= descriptors + 64
    overwrite(packed.parent, keeps_size=False)
    with pytest.raises(ulna.FileError):
        sessions[-1].run(IDS)


def test_renaming_a_new_file_over_a_mapped_one_is_no_change(path, packed):
    session = ulna.load(packed)
    path.replace(packed)
    assert_array_equal(session.run(IDS), [EXPECTED])


def endless_session(has_state=False):
    """Loops for ever on True, and otherwise gives False and one more than its second input."""
    network = ulna.Network()
    bodies = []
    for _ in range(2):
        network.begin_body()
        flag = network.input(None, [], bool)
        network.output(None, network.add("or", flag, flag))
        bodies.append(network.end_body())
    start = network.input("flag", [], bool)
    loop = network.add("while", start, condition_graph=bodies[0], body_graph=bodies[1])
    network.output("y", loop)
    network.output("count", network.add("add", network.input("past", []), network.constant(1.0)))
    session = network.compile(timeout=30, threads=2)
    if has_state:
        session.tie("count", "past")
    return session


@pytest.fixture
def on_alarm():
    """Has a handler run soon, as Ctrl-C does."""

    def on_alarm(handler):
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)

    yield on_alarm
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


def test_ctrl_c_ends_a_run_and_leaves_the_session_usable(on_alarm):
    session = endless_session()

    def ctrl_c(*_):
        # The session is still running, so the signal did not wait for the timeout.
        with pytest.raises(ulna.InvalidArgumentError, match="signal handler"):
            session.run(False, 0.0)
        raise KeyboardInterrupt

    on_alarm(ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        session.run(True, 0.0)
    assert session.run(False, 1.0) == [False, 2]


def holds_in_child_forked_during_a_run(session, check):
    def run():
        with pytest.raises(ulna.CancelledError):
            session.run(True, 0.0)

    runner = threading.Thread(target=run)
    runner.start()
    while session._turns.lock.acquire(blocking=False):
        session._turns.lock.release()
        runner.join(0.01)
    child = os.fork()
    if child == 0:
        signal.alarm(20)
        try:
            check()
            os._exit(0)
        finally:
            os._exit(1)
    session.cancel()
    runner.join()
    return os.waitpid(child, 0)[1] == 0


def test_a_child_can_run_a_session_that_another_thread_was_running():
    session = endless_session()

    def check():
        assert session.run(False, 1.0) == [False, 2]

    assert holds_in_child_forked_during_a_run(session, check)


def test_a_child_must_reset_state_that_another_thread_was_changing():
    session = endless_session(has_state=True)

    def check():
        with pytest.raises(ulna.RunError, match="call reset"):
            session.run(flag=False)
        session.reset()
        assert session.run(False, 0.0) == [False]
        assert session.run(flag=False) == [False]

    assert holds_in_child_forked_during_a_run(session, check)
