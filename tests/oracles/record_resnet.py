"""Records timm's ResNet-18 features in resnet18.npz. Run it in the environment of requirements/peers.txt."""

from pathlib import Path

import inputs
import numpy as np
import timm
import torch
from torchvision.transforms import functional


def record():
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).eval()
    for name, images in inputs.resnet_images().items():
        x = torch.tensor(images).permute(0, 3, 1, 2).div(255).expand(-1, 3, -1, -1)
        x = torch.nn.functional.interpolate(x, scale_factor=2 if x.shape[-1] == 32 else 1)
        x = functional.normalize(x, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        found = network(x)
        for level, features in enumerate(found):  # Every eighth channel keeps the file small.
            yield f"{name}/{level}", features.detach().permute(0, 2, 3, 1).numpy()[..., ::8]


if __name__ == "__main__":
    np.savez_compressed(Path(__file__).with_name("resnet18.npz"), **dict(record()))
