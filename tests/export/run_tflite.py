"""Runs TFLite files where there is only LiteRT: python run_tflite.py EXPORT INPUTS OUT ..."""

import importlib.util
import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter

assert not importlib.util.find_spec("tensorflow")
HEAVY = {"CONV_2D", "TRANSPOSE_CONV", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"}

for export, inputs, out in zip(*[iter(sys.argv[1:])] * 3, strict=True):
    interpreter = Interpreter(export)
    signature = interpreter.get_signature_runner("serving_default")
    batches = [{name: rows[:batch] for name, rows in np.load(inputs).items()} for batch in (1, 3)]
    np.savez(out, *[signature(**batch)["image"] for batch in batches])

    # An operation is XNNPACK's if a delegate node has taken over its constants.
    ops = interpreter._get_ops_details()
    delegated = {index for op in ops if op["op_name"] == "DELEGATE" for index in op["inputs"]}
    delegated |= {
        op["outputs"][0] for op in ops if op["op_name"] == "DEQUANTIZE" and op["inputs"][0] in delegated
    }
    computed = {index for op in ops if op["op_name"] != "DEQUANTIZE" for index in op["outputs"]}
    heavy = [op for op in ops if op["op_name"] in HEAVY]
    assert heavy, export
    for op in heavy:
        assert set(op["inputs"][:2]) - computed <= delegated, (export, op)
    assert not [op for op in ops if op["op_name"].startswith("Flex") or op["op_name"] == "CUSTOM"]
