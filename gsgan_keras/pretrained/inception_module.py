"""TF-GAN's Inception module: the 2015 graph as a SavedModel, for those who have a copy.

It is called as `tensorflow_gan.eval.classifier_fn_from_tfhub` calls it: the loaded SavedModel takes
float32 images in [-1, 1] and gives a dict, whose "pool_3" and "logits" are then flattened.
"""

import numpy as np

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.pretrained.base import FeatureNet, hash_files
from gsgan_keras.pretrained.download import from_archive

NAME = "inception"
OUTPUT_SIZES = {"pool_3": 2048, "logits": 1008}


def load(location: str) -> FeatureNet:
    """From a SavedModel folder, or a .tar.gz of one by path or URL. The graph is always float32."""
    tf, folder = backend.tensorflow(), from_archive(location)
    module = tf.saved_model.load(str(folder))

    @tf.function(autograph=False)
    def run(images: Tensor) -> tuple[Tensor, ...]:
        x = tf.cast(images, "float32") / 127.5 - 1
        x = tf.tile(x, (1, 1, 1, 3 // x.shape[-1]))
        # TensorFlow 1's resize, without half-pixel centres, is the one in the original graph.
        outputs = module(tf.compat.v1.image.resize_bilinear(x, (299, 299)))
        return tuple(tf.reshape(outputs[key], (images.shape[0], -1)) for key in OUTPUT_SIZES)

    sizes = [output.shape[1] for output in run(np.zeros((1, 32, 32, 3), "uint8"))]
    if sizes != list(OUTPUT_SIZES.values()):
        raise ValueError(f"its pool_3 and logits have sizes {sizes}, and the 2015 graph's are 2048 and 1008")
    return FeatureNet(
        run,
        network=NAME,
        weights=hash_files([*folder.glob("saved_model.pb*"), *folder.glob("variables/*")]),
        resize="TensorFlow 1 bilinear to 299x299",
        precision="float32",
        has_logits=True,
    )
