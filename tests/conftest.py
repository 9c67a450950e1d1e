import os
import tempfile

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
if os.environ.get("KERAS_BACKEND") == "jax":  # Compiling takes most of the time of such small models.
    os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
# Tests prepare stand-ins under real datasets' names. TFDS reads this once, on import, so a fixture is too late.
os.environ["TFDS_DATA_DIR"] = (_datasets := tempfile.TemporaryDirectory(prefix="gsgan-tfds-")).name

import keras
import pytest
import tensorflow as tf

# Two logical devices, for the tests of replicas. This must come before TensorFlow's first operation.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


def pytest_runtest_setup(item):
    if item.get_closest_marker("tensorflow") and keras.backend.backend() != "tensorflow":
        pytest.skip("tests what only the TensorFlow backend has")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["GSGAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    yield
    _datasets.cleanup()


@pytest.fixture(autouse=True)
def fresh_keras_state():
    keras.config.set_dtype_policy("float32")
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")
