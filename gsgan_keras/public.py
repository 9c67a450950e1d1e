"""The names of `import gsgan_keras as gs`."""

# ruff: noqa: F401

from gsgan_keras.backend import automatic_replicas, set_precision
from gsgan_keras.data import Preprocessing
from gsgan_keras.data import load as load_data
from gsgan_keras.errors import UserError
from gsgan_keras.evaluation import Evaluator, TranslationEvaluator, evaluate
from gsgan_keras.export import export_model
from gsgan_keras.labels import LabelSet
from gsgan_keras.layers.normalization import ConditionalBatchNorm
from gsgan_keras.layers.shortcuts import GatedShortcut
from gsgan_keras.layers.spectral_normalization import SpectralNormalization
from gsgan_keras.models.gan.model import GAN
from gsgan_keras.models.gan.networks import build_discriminator, build_generator
from gsgan_keras.models.gan.pairing import Pairing
from gsgan_keras.models.gan.pretrained import build_pretrained_discriminator
from gsgan_keras.models.stargan.editor import Editor
from gsgan_keras.models.stargan.editor_networks import build_editor, build_editor_discriminator
from gsgan_keras.models.stargan.model import StarGAN
from gsgan_keras.models.stargan.networks import build_stargan_discriminator, build_stargan_generator
from gsgan_keras.reporting.films import save_film
from gsgan_keras.runs import callbacks
from gsgan_keras.runs.checkpoints import init_from
from gsgan_keras.runs.launch import train
from gsgan_keras.runs.run import load_run
from gsgan_keras.training.augmentation import AdaptiveAugment, DiffAugment
from gsgan_keras.training.losses import AdversarialLoss
from gsgan_keras.training.regularizers import Consistency, CriticPass, LeCam, Regularizer
from gsgan_keras.training.schedules import LinearDecay
