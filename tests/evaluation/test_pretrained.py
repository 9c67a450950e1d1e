"""The networks from Hugging Face, against the features that PyTorch recorded."""

import random
from pathlib import Path

import keras
import numpy as np
import pytest

from gsgan_keras.errors import UserError
from gsgan_keras.evaluation import Evaluator, load_feature_net
from gsgan_keras.pretrained.download import from_hugging_face


def worst_error(ours, theirs):
    return (np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)).max()


def load(name, precision):
    net = load_feature_net(name, precision)
    net.batch_size = 2
    return net


def test_inception_torchvision_agrees_with_pytorch(inputs, pytorch):
    net = load("inception-torchvision", "float32")
    for name, images in inputs.image_sets().items():
        ((features, logits),) = net.stream([images])
        assert worst_error(features, pytorch[f"inception-torchvision/{name}"]) < 1e-4
        assert worst_error(logits, pytorch[f"logits/{name}"]) < 1e-4


def test_inception_torchvision_from_a_path_in_bfloat16(inputs, pytorch):
    net = load(from_hugging_face("timm/inception_v3.tv_in1k") / "model.safetensors", "bfloat16")
    assert (net.network, net.precision) == ("inception-torchvision", "bfloat16")
    features = net.features(inputs.image_sets()["colour"])
    assert features.dtype == np.float32
    assert 1e-4 < worst_error(features, pytorch["inception-torchvision/colour"]) < 0.03


def test_dinov2_agrees_with_pytorch_and_leaves_global_state_alone(inputs, pytorch):
    pytest.importorskip("keras_hub")
    folder = from_hugging_face("facebook/dinov2-small")
    policy, state = keras.config.dtype_policy(), random.getstate()
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        net = load(Path(folder), "auto")
        features = {name: net.features(images) for name, images in inputs.image_sets().items()}
        assert keras.config.dtype_policy().name == "mixed_bfloat16"
    finally:
        keras.config.set_dtype_policy(policy)
    assert random.getstate() == state
    assert (net.network, net.precision) == ("dinov2-small", "float32")
    for name, ours in features.items():
        assert worst_error(ours, pytorch[f"dinov2-small/{name}"]) < 1e-4
    with pytest.raises(UserError, match=r"is needs .* network that classifies"):
        Evaluator(inputs.image_sets()["colour"], feature_net=net, metrics=["is"])
