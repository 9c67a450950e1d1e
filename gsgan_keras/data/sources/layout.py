"""What a tree of folders means: which level holds the splits, and which the classes."""

import re
from collections.abc import Collection, Iterable, Mapping

from gsgan_keras.data.sources.base import EVERY_FILE
from gsgan_keras.errors import UserError
from gsgan_keras.names import counted

Folder = tuple[str, ...]

_ROLES = {
    **dict.fromkeys(["training", "train"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "val"),
    **dict.fromkeys(["testing", "test"], "test"),
}
_ROLE_WORD = re.compile(rf"(?<![A-Za-z])(?i:{'|'.join(_ROLES)})(?![a-z])")


def role_of(name: str) -> str | None:
    """`"train"`, `"val"` or `"test"`, if that or a synonym is a word of `name`."""
    word = _ROLE_WORD.search(name)
    return _ROLES.get(word[0].lower()) if word else None


def pick_split(title: str, available: Collection[str], split: str | None, notes: list[str]) -> set[str]:
    """The splits to use: by default the training one. The choice is added to `notes`."""
    if split and split.lower() in ("all", EVERY_FILE):
        return set(available)
    if not split and len(available) == 1:
        if role_of(only := min(available)) != "train":
            notes.append(f"Using the {only} split, the only one with images.")
        return set(available)
    wanted = (split or "train").lower()
    chosen = {
        name for name in available if _ROLES.get(name.lower(), name.lower()) == _ROLES.get(wanted, wanted)
    }
    if not chosen and not split:
        raise UserError(
            f"{title} has no train split. Choose with `split`: {', '.join(sorted(available))}, all."
        )
    if not chosen:
        raise UserError(f"{title} has no split {split!r}. Choose from: {', '.join(sorted(available))}, all.")
    if others := sorted(set(available) - chosen):
        notes.append(
            f"Using the {min(chosen)} split, not {' or '.join(others)}; `split` picks another, or all."
        )
    return chosen


def _splits_among(names: Collection[str]) -> dict[str, str]:
    """The split of each of these sibling folders, or nothing if they are not splits.

    One word is not enough: CIFAR-100 has a class "train", and ImageNet a "test_tube".
    """
    exact = {_ROLES[name.lower()] for name in names if name.lower() in _ROLES}
    if len(exact) >= 2 or (exact and len(names) == 1):
        return {name: _ROLES.get(name.lower(), name) for name in names}
    # Names that differ only in that word: seg_train and seg_test, or trainA, trainB, testA and testB.
    roles = {name: role for name in names if (role := role_of(name))}
    rests = {_ROLE_WORD.sub("", name, count=1) for name in names}
    return roles if len(roles) == len(names) > len(rests) else {}


def _children(folders: Iterable[Folder], depth: int) -> set[str]:
    return {folder[depth] for folder in folders if len(folder) > depth}


def choose_folders(
    title: str, images_in: Mapping[Folder, int], split: str | None, notes: list[str]
) -> dict[Folder, Folder] | None:
    """The folders of the chosen split, each with its path below the split. `None` without splits."""
    depth = 0
    while len(children := _children(images_in, depth)) == 1 and not _splits_among(children):
        depth += 1
    splits = _splits_among(children)
    outside = sum(count for folder, count in images_in.items() if len(folder) <= depth)
    if not splits or split == EVERY_FILE or (len(splits) == 1 and outside):
        return None
    chosen = pick_split(title, set(splits.values()), split, notes)
    if outside:
        notes.append(f"Left out {counted(outside, 'image')} outside the split folders.")
    below: dict[Folder, Folder] = {}
    for name in (name for name, role in splits.items() if role in chosen):
        folders = [folder for folder in images_in if folder[depth : depth + 1] == (name,)]
        # train.zip often unpacks to train/train/.
        doubled = all(folder[depth + 1 : depth + 2] == (name,) for folder in folders)
        # trainA and trainB are one split, but two domains.
        domain = _ROLE_WORD.sub("", name, count=1).strip(" _-")
        top = (domain,) if domain and list(splits.values()).count(splits[name]) > 1 else ()
        below |= {folder: top + folder[depth + 1 + doubled :] for folder in folders}
    return below


def class_depth(folders: Collection[Folder]) -> int:
    """The level of the class folders: the first at which the paths part, or else the last."""
    depth = 0
    while len(_children(folders, depth)) == 1 and all(len(folder) > depth + 1 for folder in folders):
        depth += 1
    return depth
