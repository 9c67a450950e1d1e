"""Records PyTorch's features in pytorch.npz. Run it in the environment of requirements/peers.txt.

With two arguments, an .npy of uint8 images and an .npz to write, it records those images instead.
"""

import sys
from pathlib import Path

import inputs
import numpy as np
import timm
import torch
import transformers
from PIL import Image
from torchvision import transforms


def record(image_sets):
    inception = timm.create_model("inception_v3.tv_in1k", pretrained=True).eval()
    dinov2 = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
    for_dinov2 = transforms.Compose(
        [
            transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )
    recorded = {}
    for name, images in image_sets.items():
        pictures = [Image.fromarray(image.squeeze()).convert("RGB") for image in images]
        x = torch.stack([transforms.functional.to_tensor(picture) for picture in pictures])
        x = torch.nn.functional.interpolate(x, (299, 299), mode="bilinear", align_corners=False)
        features = inception.forward_head(inception.forward_features(2 * x - 1), pre_logits=True)
        recorded[f"inception-torchvision/{name}"] = features
        recorded[f"logits/{name}"] = inception.fc(features)
        x = torch.stack([for_dinov2(picture) for picture in pictures])
        recorded[f"dinov2-small/{name}"] = dinov2(pixel_values=x).pooler_output
    return {key: value.numpy() for key, value in recorded.items()}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    if sys.argv[1:]:
        np.savez(sys.argv[2], **record({"given": np.load(sys.argv[1])}))
    else:
        np.savez_compressed(Path(__file__).with_name("pytorch.npz"), **record(inputs.image_sets()))
