"""The example clients, against stand-ins for TF Serving, and against the real server if it is there."""

import base64
import contextlib
import http.server
import json
import runpy
import shutil
import socket
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from tests import support


@contextlib.contextmanager
def rest_stand_in(exports):
    """The row format of Serving's Predict API, for a signature with one output."""
    served = exports.served

    def value(item):
        return base64.b64decode(item["b64"], validate=True) if isinstance(item, dict) else item

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/models/mine:predict"
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            assert set(request) == {"signature_name", "instances"}
            names = served.signatures[request["signature_name"]].inputs
            assert all(set(instance) == set(names) for instance in request["instances"])
            inputs = {name: [value(instance[name]) for instance in request["instances"]] for name in names}
            try:
                ((name, rows),) = served(request["signature_name"], **inputs).items()
                assert name.endswith("_bytes")  # Otherwise Serving would write it as text.
                status, body = 200, {"predictions": [{"b64": base64.b64encode(row).decode()} for row in rows]}
            except tf.errors.InvalidArgumentError as error:
                status, body = 400, {"error": error.message}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def grpc_stand_in(exports):
    served = exports.served

    class Service(prediction_service_pb2_grpc.PredictionServiceServicer):
        def Predict(self, request, context):
            signature = request.model_spec.signature_name
            wanted = served.signatures[signature].inputs
            assert request.model_spec.name == "mine"
            assert {n: x.dtype for n, x in request.inputs.items()} == {n: x.dtype for n, x in wanted.items()}
            try:
                outputs = served(
                    signature, **{name: tf.make_ndarray(x) for name, x in request.inputs.items()}
                )
            except tf.errors.InvalidArgumentError as error:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, error.message[-1000:])
            return predict_pb2.PredictResponse(
                outputs={n: tf.make_tensor_proto(x) for n, x in outputs.items()}
            )

    server = grpc.server(ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


@contextlib.contextmanager
def real_server(exports, protocol):
    if not shutil.which("tensorflow_model_server"):
        pytest.skip("needs TF Serving's tensorflow_model_server on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        rest, rpc = first.getsockname()[1], second.getsockname()[1]
    flags = [f"--port={rpc}", f"--rest_api_port={rest}", "--model_name=mine", "--enable_batching"]
    with subprocess.Popen(
        ["tensorflow_model_server", *flags, f"--model_base_path={exports.path.parent}"]
    ) as server:
        try:
            deadline = time.monotonic() + 60
            while True:
                assert server.poll() is None and time.monotonic() < deadline, "The model did not load."
                with (
                    contextlib.suppress(OSError),
                    urllib.request.urlopen(f"http://127.0.0.1:{rest}/v1/models/mine") as r,
                ):
                    if b"AVAILABLE" in r.read():
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{rest}" if protocol == "rest" else f"127.0.0.1:{rpc}"
        finally:
            server.kill()


@pytest.fixture(params=["rest-stand-in", "grpc-stand-in", "rest-real", "grpc-real"])
def serve(request, monkeypatch, tmp_path):
    """Serves a model. The client that it yields returns the picture that it wrote."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    protocol, kind = request.param.split("-", 1)
    main = runpy.run_path(support.ROOT / f"examples/serving_{protocol}.py")["main"]
    stand_in = {"rest": rest_stand_in, "grpc": grpc_stand_in}[protocol]

    @contextlib.contextmanager
    def serving(exports):
        with real_server(exports, protocol) if kind == "real" else stand_in(exports) as address:

            def client(*arguments):
                main([f"--server={address}", "--model=mine", f"--out={tmp_path / 'out.png'}", *arguments])
                return np.asarray(Image.open(tmp_path / "out.png"))

            yield client

    return serving


def test_a_seed_and_a_label_give_a_picture(serve, gan):
    with serve(gan) as client:
        picture = client("--seed=7", "--label=0")
        with pytest.raises(SystemExit, match="label must be from 0 to 4"):
            client("--label=5")
    np.testing.assert_allclose(picture, gan.served.pictures(seed=[7], label=[0])[0].astype(int), atol=1)


def test_a_photo_and_a_target_give_a_translation(serve, star, tmp_path):
    photo, target = tmp_path / "photo.jpg", [1, 0, 0, 0, 0, 1, 0]
    Image.fromarray(support.random_images(1, 50)[0]).save(photo)
    with serve(star) as client:
        picture = client(f"--image={photo}", "--target", *map(str, target))
    expected = star.served.pictures(image_bytes=[photo.read_bytes()], target=[target])[0]
    np.testing.assert_allclose(picture, expected.astype(int), atol=1)
