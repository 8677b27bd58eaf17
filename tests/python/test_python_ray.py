"""ulna.ray, alone and on a real cluster that talks to nothing but loopback."""

import http.client
import json
import os
import signal
import socket
import tempfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from python_models import DEMO, ROOT, difference, floats, onnx_model

# Ray reads these when it is imported. Without the first, it finds the node's address by opening a
# socket toward a public name server, and listens there.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray
import ulna
from ulna.ray import Predictor, infer

PICTURES = 10_000


@pytest.fixture(scope="module")
def cluster():
    assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported too early"

    def keep_serve_on_loopback():
        """Each replica opens a port on every interface, and no setting says otherwise."""
        from ray._common import tls_utils

        add_port = tls_utils.add_port_to_grpc_server
        tls_utils.add_port_to_grpc_server = lambda server, address: add_port(
            server, address.replace("[::]", "127.0.0.1")
        )

    # The folder is not pytest's, as the paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        # Even with usage statistics off, Ray asks the clouds' metadata servers who its provider is,
        # unless this file says. It does the same about any TPU that it counts.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        patch.setenv("HOME", home)
        # On a busy machine the default of 5 s has Serve kill a proxy that is still starting.
        patch.setenv("RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S", "60")
        patch.setenv("PYTHONPATH", f"{Path(ulna.__file__).parents[1]}:{ROOT}")
        ray.init(
            address="local",
            num_cpus=3,
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=200 << 20,
            include_dashboard=False,
            runtime_env={"worker_process_setup_hook": keep_serve_on_loopback},
            _system_config={"enable_worker_prestart": False, "enable_metrics_collection": False},
            _temp_dir=home,
        )
        try:
            assert [node["NodeManagerAddress"] for node in ray.nodes()] in (["127.0.0.1"], ["::1"])
            yield
        finally:
            ray.shutdown()


def negation(shape):
    return onnx_model("Neg", {"x": shape}, shape).SerializeToString()


@pytest.mark.parametrize("shape", [["batch", 2], [1, 2], [3, 2], [8, 2], [2], None])
def test_rows_fit_any_batch_axis_or_none(shape):
    x = np.arange(10, dtype=np.float32).reshape(5, 2)
    results = Predictor(negation(shape))({"id": np.arange(5), "x": x})
    assert list(results) == ["id", "y"]
    assert_array_equal(results["y"], -x, strict=True)


def test_rows_may_differ_in_shape():
    x = np.fromiter([floats(1), floats(2, 3)], object)
    y = Predictor(negation(["batch", "length"]))({"x": x})["y"]
    assert [row.tolist() for row in y] == [[-1], [-2, -3]]


def test_an_output_without_a_batch_axis_is_made_for_each_row():
    total = onnx_model("ReduceSum", {"x": ["batch", 2]}, [], keepdims=0).SerializeToString()
    assert_array_equal(Predictor(total)({"x": np.array([[1, 2], [3, 4]], "f")})["y"], [3, 7])


def test_each_run_starts_from_the_first_state():
    network = ulna.Network()
    total = network.variable(floats(10))
    value = network.add(
        "add", network.add("read_variable", variable=total), network.input("x", [1])
    )
    network.add_many("write_variable", value, variable=total)
    network.output("y", value)
    predictor = Predictor(negation([1]))
    predictor.session = network.compile()
    assert_array_equal(predictor({"x": floats(1, 2)})["y"], [11, 12])


def test_columns_are_named_by_the_caller():
    predictor = Predictor(difference(["batch"]), inputs=["left", "right"], outputs="gap")
    assert_array_equal(predictor({"right": floats(1, 2), "left": floats(5, 5)})["gap"], [4, 3])
    with pytest.raises(ValueError, match=r"no column 'left' among \['right'\]"):
        predictor({"right": floats(1)})
    with pytest.raises(ValueError, match=r"inputs are \['a', 'b:0'\]"):
        Predictor(difference(), inputs="left")


def test_a_job_gives_each_row_once_though_a_worker_is_killed(cluster, tmp_path):
    pictures = np.random.default_rng(0).integers(-128, 128, (PICTURES, 28, 28, 1), np.int8)
    session = ulna.load(DEMO, threads=1)
    expected = np.concatenate([session.run(picture[None])[0] for picture in pictures])
    workers, killed = tmp_path / "workers", tmp_path / "killed"
    workers.mkdir()

    class Doomed(Predictor):
        """The first worker to meet the middle row kills itself, with the batch computed."""

        def __init__(self, *arguments):
            super().__init__(*arguments)
            with (workers / str(os.getpid())).open("a") as log:
                print("compiled", file=log)

        def __call__(self, batch):
            results = super().__call__(batch)
            if PICTURES // 2 in batch["id"] and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return results

    ids = np.array_split(np.arange(PICTURES), 16)
    dataset = ray.data.from_numpy(ids).map_batches(
        lambda batch: {"id": batch["data"], "image": pictures[batch["data"]]}, batch_size=None
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ulna.ray, "Predictor", Doomed)
        job = infer(dataset, DEMO.read_bytes(), inputs="image", outputs="scores", workers=2)
    results = job.take_batch(2 * PICTURES)

    order = np.argsort(results["id"])
    assert_array_equal(results["id"][order], np.arange(PICTURES))
    assert_array_equal(results["scores"][order], expected, strict=True)
    assert killed.exists()
    assert [log.read_text() for log in workers.iterdir()] == ["compiled\n"] * 3


@pytest.mark.parametrize(("cores", "threads"), [(0.5, 1), (3, 3)])
def test_a_worker_has_as_many_threads_as_cores(cluster, cores, threads):
    @ray.remote(num_cpus=cores)
    def count(model):
        return ulna.ray.load(model).threads

    assert ray.get(count.remote(negation([1]))) == threads


def test_the_serve_example_answers_over_http(cluster, tmp_path):
    from ray import serve

    from examples.ray_serve import build

    def post(body):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST", "/", json.dumps(body))
        reply = connection.getresponse()
        return reply.status, json.load(reply)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "model.onnx").write_bytes(negation([2]))
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    serve.run(build({"model": str(tmp_path / "model.onnx")}))
    assert post([1, 2]) == (200, [[-1, -2]])
    status, reply = post([1, 2, 3])
    assert status == 400
    assert "the model takes the shape [2], not [3]" in reply["error"]
