"""Shows StarGAN's mask effect on two real sets: python -m benchmarks.mask_effect PHOTOS FOLDER

Half of the images of both sets are tinted red. PHOTOS, any colour source, is labelled with that as an
attribute. Fashion-MNIST is labelled with its classes alone, as RaFD's faces have ages but no label for them.
After a joint run in FOLDER, held-out images are given each set's labels under both masks.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import gsgan_keras as gs
from gsgan_keras.cli.main import main as gsgan
from gsgan_keras.evaluation import train_classifier
from gsgan_keras.reporting import pictures

CONFIG = Path(__file__).parent.parent / "configs/stargan_quickstart.cfg"
TRAINING, HELD_OUT = 3000, 300
MASKS = {"photos": (1, 0), "clothes": (0, 1)}


def tinted(images: np.ndarray, red: np.ndarray) -> np.ndarray:
    return (images * np.where(red[:, None, None, None], [1, 0.3, 0.3], 1)).astype(np.uint8)


def share_red(images: np.ndarray) -> float:
    means = images.mean(axis=(1, 2))
    return float(np.mean(means[:, 0] > 2 * means[:, 1:].mean(axis=1)))


def main(source: str, folder: Path) -> None:
    rng, colour, count = np.random.default_rng(0), gs.Preprocessing(32, 3), TRAINING + HELD_OUT
    photos, fashion = gs.load_data(source, colour, labels=False), gs.load_data("builtin:fashion", colour)
    red, rows = rng.random(count) < 0.5, rng.permutation(len(fashion))[:count]
    photos = tinted(photos.images[rng.permutation(len(photos))[:count]], red)
    clothes, classes = tinted(fashion.images[rows], red), fashion.labels[rows]

    (folder / "photos").mkdir(parents=True, exist_ok=True)
    for index in range(TRAINING):
        Image.fromarray(photos[index]).save(folder / f"photos/{index}.png")
    (folder / "photos.csv").write_text("file,red\n" + "".join(f"{i}.png,{red[i]}\n" for i in range(TRAINING)))
    names = fashion.label_space.names
    np.savez(folder / "clothes.npz", images=clothes[:TRAINING], labels=classes[:TRAINING], class_names=names)
    data = [
        f"--data={folder}/photos",
        f"--attribute_file={folder}/photos.csv",
        f"--joint_data={folder}/clothes.npz",
    ]
    if gsgan(["train", f"--flagfile={CONFIG}", *data, f"--run_dir={folder}/run"]):
        sys.exit(1)

    star, classifier = gs.load_run(folder / "run").model, train_classifier(clothes, classes, steps=400)
    photos, clothes, classes, red = (each[TRAINING:] for each in (photos, clothes, classes, red))
    wanted = (classes + 1 + np.arange(HELD_OUT) % 9) % 10
    sheet = {"clothes": clothes}
    for name, mask in MASKS.items():
        targets = np.hstack([np.zeros((HELD_OUT, 1)), np.eye(10)[wanted], np.tile(mask, (HELD_OUT, 1))])
        sheet[f"other class, mask of {name}"] = changed = star.translate(clothes, targets)
        untinted, reddened = (
            star.translate(photos[red != on], [float(on), *[0] * 10, *mask]) for on in (0, 1)
        )
        sheet[f"photos, red off, mask of {name}"] = untinted
        print(
            f"mask of the {name}: {np.mean(classifier.predict(changed, verbose=0).argmax(1) == wanted):.0%} of clothes "
            f"reach their class, and {share_red(changed[red]):.0%} of the red ones stay red; red off clears "
            f"{1 - share_red(untinted):.0%} of red photos; red on tints {share_red(reddened):.0%} of plain ones"
        )
    sheet["red photos"] = photos[red]
    labels = sorted(sheet, key=lambda label: ("photos" in label.split(",")[0], "," in label))
    pictures.sheet(np.stack([sheet[label][:10] for label in labels]), labels).save(folder / "mask_effect.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    main(options.photos, options.folder)
