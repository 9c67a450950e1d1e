"""Gets a picture from TF Serving's gRPC API. It needs tensorflow-serving-api.

python examples/serving_grpc.py --model fashion --seed 7 --label 9 --out boot.png
python examples/serving_grpc.py --model faces --image me.jpg --target 0 1 0 0 1 --out blond.png
"""

import argparse
import sys
from pathlib import Path

import grpc
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

DTYPES = {"seed": tf.int64, "label": tf.int32, "image_bytes": tf.string, "target": tf.float32}


def predict(server: str, model: str, inputs: dict[str, list]) -> list[bytes]:
    """One PNG file for each row of the inputs."""
    request = predict_pb2.PredictRequest()
    request.model_spec.name = model
    request.model_spec.signature_name = "png"
    for name, rows in inputs.items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(rows, DTYPES[name]))
    with grpc.insecure_channel(server) as channel:
        response = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, timeout=60)
    return list(response.outputs["png_bytes"].string_val)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--server", default="localhost:8500")
    parser.add_argument("--model", default="fashion")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--label", type=int, help="the class number, for a conditional GAN")
    parser.add_argument("--image", type=Path, help="the picture, for a StarGAN")
    parser.add_argument("--target", type=float, nargs="+", help="the target vector, for a StarGAN")
    parser.add_argument("--out", type=Path, required=True, help="the PNG file to write")
    options = parser.parse_args(arguments)
    if bool(options.image) != bool(options.target):
        parser.error("--image and --target go together")

    try:
        if options.image:
            inputs = {"image_bytes": [options.image.read_bytes()], "target": [options.target]}
        else:
            inputs = {"seed": [options.seed]} | ({} if options.label is None else {"label": [options.label]})
        (png,) = predict(options.server, options.model, inputs)
        options.out.write_bytes(png)
    except grpc.RpcError as error:
        sys.exit(f"{error.code().name}: {error.details()}")
    except OSError as error:
        sys.exit(str(error))
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main(sys.argv[1:])
