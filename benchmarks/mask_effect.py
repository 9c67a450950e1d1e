"""Shows StarGAN's mask effect on two real sets: python -m benchmarks.mask_effect PHOTOS FOLDER

PHOTOS, any colour source, gets two derived attributes, a red tint and a darkening. The second set is three
classes of Fashion-MNIST. After a joint run in FOLDER, each label is asked for under the right mask and
under the wrong one, on photos and clothes that were held out.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import gsgan_keras as gs
from gsgan_keras.cli.main import main as gsgan
from gsgan_keras.evaluation import train_classifier
from gsgan_keras.runs import pictures

CONFIG = Path(__file__).parent.parent / "configs/stargan_quickstart.cfg"
PHOTOS, HELD_OUT, CLOTHES = 2000, 200, ("Trouser", "Sneaker", "Bag")


def redness(images: np.ndarray) -> float:
    return float(images[..., 0].mean() - images[..., 1:].mean())


def main(source: str, folder: Path) -> None:
    rng, colour = np.random.default_rng(0), gs.Preprocessing(32, 3)
    photos = gs.load_data(source, colour, labels=False).images
    photos, unseen_photos = np.split(photos[rng.permutation(len(photos))[: PHOTOS + HELD_OUT]], [PHOTOS])
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    table = ["file,red,dark"]
    for index, (photo, (red, dark)) in enumerate(zip(photos, rng.integers(0, 2, (PHOTOS, 2)), strict=True)):
        gain = np.array([1, 0.4, 0.4] if red else [1, 1, 1]) * (0.4 if dark else 1)
        Image.fromarray((photo * gain).astype(np.uint8)).save(folder / f"photos/{index}.png")
        table.append(f"{index}.png,{red},{dark}")
    (folder / "photos.csv").write_text("\n".join(table))

    fashion = gs.load_data("builtin:fashion", colour)
    members = [fashion.images[fashion.labels == fashion.label_space.index(name)] for name in CLOTHES]
    unseen_clothes = members[0][:HELD_OUT]
    clothes = np.concatenate([each[HELD_OUT:] for each in members])
    classes = np.repeat(range(3), len(clothes) // 3)
    np.savez(folder / "clothes.npz", images=clothes, labels=classes, class_names=CLOTHES)

    data = [
        f"--data={folder}/photos",
        f"--attribute_file={folder}/photos.csv",
        f"--joint_data={folder}/clothes.npz",
    ]
    if gsgan(["train", f"--flagfile={CONFIG}", *data, f"--run_dir={folder}/run", "--steps=1500"]):
        sys.exit(1)
    star, classifier = gs.load_run(folder / "run").model, train_classifier(clothes, classes, steps=100)
    masks = {"photos": [1.0, 0], "clothes": [0, 1.0]}
    print(f"photos as they are: redness {redness(unseen_photos):.1f}")
    rows = {"photos": unseen_photos}
    for name, mask in masks.items():
        off, on = (star.translate(unseen_photos, [red, 0, 0, 0, 0, *mask]) for red in (0, 1))
        print(f"mask of the {name}: redness {redness(off):.1f} with red off, {redness(on):.1f} with red on")
        rows[f"red, mask of the {name}"] = on
    rows["trousers"] = unseen_clothes
    for name, mask in reversed(masks.items()):
        rows[f"Bag, mask of the {name}"] = bags = star.translate(unseen_clothes, [0, 0, 0, 0, 1, *mask])
        print(
            f"mask of the {name}: {np.mean(classifier.predict(bags, verbose=0).argmax(1) == 2):.0%} of trousers became bags"
        )
    pictures.sheet(np.stack([images[:10] for images in rows.values()]), list(rows)).save(
        folder / "mask_effect.png"
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
