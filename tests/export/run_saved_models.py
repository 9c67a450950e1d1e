"""Runs SavedModels with TensorFlow alone: python run_saved_models.py EXPORT INPUTS OUT ..."""

import sys

import numpy as np
import tensorflow as tf

sys.modules["gsgan_keras"] = None  # Importing it is now an error.

for export, inputs, out in zip(*[iter(sys.argv[1:])] * 3, strict=True):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], export).signature_def["serving_default"]
        feeds = {signature.inputs[name].name: rows for name, rows in np.load(inputs).items()}
        batches = [{name: rows[:batch] for name, rows in feeds.items()} for batch in (1, 7)]
        np.savez(out, *[session.run(signature.outputs["image"].name, batch) for batch in batches])
