"""Fills pytorch-fid's and torch-fidelity's networks with random weights: python record_inception_2015.py FOLDER

Run it in the environment of requirements/peers.txt. FOLDER gets the weights in both of PyTorch's file formats,
and what the two packages compute from them. With `--fixtures` after it, the quick tests' files are rewritten.
"""

import json
import sys
from pathlib import Path

import inputs
import numpy as np
import torch
from pytorch_fid import fid_score, inception
from torch_fidelity import metric_fid, metric_isc
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3


def save_in_both_formats(state, folder, stem):
    torch.save(state, folder / f"{stem}-zip.pth")
    torch.save(state, folder / f"{stem}-legacy.pth", _use_new_zipfile_serialization=False)


def record(folder, images):
    shapes = inception._inception_v3(num_classes=1008, aux_logits=False, weights=None).state_dict()
    shapes = {name: list(value.shape) for name, value in shapes.items() if value.ndim}
    state = {name: torch.from_numpy(value) for name, value in inputs.random_inception(shapes).items()}
    save_in_both_formats(state, folder, "inception")
    inception.load_state_dict_from_url = lambda *_, **__: state
    theirs = inception.InceptionV3().eval()
    path = str(folder / "inception-zip.pth")
    fidelity = FeatureExtractorInceptionV3("it", ["2048", "logits_unbiased"], path).eval()
    x = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous()
    features, logits = fidelity(x)
    pooled = theirs(x / 255)[0].flatten(1).double().numpy()
    halves = [metric_fid.fid_features_to_statistics(each.double()) for each in features.chunk(2)]
    moments = [
        moment for half in np.split(pooled, 2) for moment in (half.mean(0), np.cov(half, rowvar=False))
    ]
    return shapes, {
        "inception/features": features.numpy(),
        "inception/logits": logits.numpy(),
        "inception/fid": metric_fid.fid_statistics_to_metric(*halves, False)["frechet_inception_distance"],
        "inception/is": metric_isc.isc_features_to_metric(logits.chunk(2)[1], 1)["inception_score_mean"],
        "inception-pytorch-fid/features": pooled.astype("float32"),
        "inception-pytorch-fid/fid": fid_score.calculate_frechet_distance(*moments),
    }


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    here = Path(__file__).parent
    shapes, recorded = record(Path(sys.argv[1]), inputs.inception_images())
    np.savez(Path(sys.argv[1], "recorded.npz"), **recorded)
    if sys.argv[2:]:
        small = {name: value[:1] if np.ndim(value) else value for name, value in recorded.items()}
        np.savez_compressed(here / "inception_2015.npz", shapes=json.dumps(shapes), **small)
        grid = torch.arange(24.0).reshape(2, 3, 4)
        views = {"whole": grid, "view": grid[1, 1:].T, "count": torch.tensor(7)}
        save_in_both_formats(views | {"parameter": torch.nn.Parameter(torch.ones(2).half())}, here, "views")
