"""FID, IS, KID, precision and recall, and StarGAN's scores, on arrays of uint8 images."""

# ruff: noqa: F401

from gsgan_keras.evaluation.classifier import train_classifier
from gsgan_keras.evaluation.evaluator import Evaluator, evaluate
from gsgan_keras.evaluation.protocol import require_same_protocol
from gsgan_keras.evaluation.scores import ALL_METRICS
from gsgan_keras.evaluation.statistics_file import is_statistics_file
from gsgan_keras.evaluation.translation import TranslationEvaluator
from gsgan_keras.pretrained import NETWORKS, load_feature_net
from gsgan_keras.pretrained.base import FeatureNet
