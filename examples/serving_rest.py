"""Gets a picture from TF Serving's REST API. It needs nothing but Python.

python examples/serving_rest.py --model fashion --seed 7 --label 9 --out boot.png
python examples/serving_rest.py --model faces --image me.jpg --target 0 1 0 0 1 --out blond.png
"""

import argparse
import base64
import json
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path


def predict(server: str, model: str, instances: list[dict]) -> list[bytes]:
    """One PNG file for each instance."""
    request = urllib.request.Request(
        f"{server.rstrip('/')}/v1/models/{urllib.parse.quote(model)}:predict",
        json.dumps({"signature_name": "png", "instances": instances}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=60) as response:
        # With a single output, Serving leaves out its name.
        return [base64.b64decode(each["b64"]) for each in json.load(response)["predictions"]]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--server", default="http://localhost:8501")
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
            encoded = base64.b64encode(options.image.read_bytes()).decode()
            instance = {"image_bytes": {"b64": encoded}, "target": options.target}
        else:
            instance = {"seed": options.seed} | ({} if options.label is None else {"label": options.label})
        (png,) = predict(options.server, options.model, [instance])
        options.out.write_bytes(png)
    except urllib.error.HTTPError as error:
        sys.exit(f"The server refused the request: {error.read().decode(errors='replace').strip()}")
    except urllib.error.URLError as error:
        sys.exit(f"Can't reach {options.server}: {error.reason}")
    except OSError as error:
        sys.exit(str(error))
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main(sys.argv[1:])
