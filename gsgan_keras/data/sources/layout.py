"""What a tree of folders means: which level holds the splits, and which the classes."""

import collections
import itertools
import re
from collections.abc import Collection, Mapping, Sequence

from gsgan_keras.data.sources.base import EVERY_FILE, Request
from gsgan_keras.errors import UserError
from gsgan_keras.names import abridge, counted

Folder = tuple[str, ...]

_ROLES = {
    **dict.fromkeys(["training", "train"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "val"),
    **dict.fromkeys(["testing", "test"], "test"),
}
_ROLE_WORD = re.compile(rf"(?<![A-Za-z])(?i:{'|'.join(_ROLES)})(?![a-z])")
_SHARD = re.compile(
    r"(?i)(.*[-_ ])?(part|shard|batch|chunk|images?|data|train|test|val\w*)[-_ ]?\d+(-of-\d+)?"
)


def parts(folder: str) -> Folder:
    return tuple(folder.split("/")[:-1])


def folder_of(name: str) -> str:
    return name[: name.rfind("/") + 1]


def role_of(name: str) -> str | None:
    """`"train"`, `"val"` or `"test"`, if that or a synonym is a word of `name`."""
    word = _ROLE_WORD.search(name)
    return _ROLES.get(word[0].lower()) if word else None


def pick_split(request: Request, available: Collection[str]) -> set[str]:
    """The splits to use: by default the training one. The choice is added to the notes."""
    wanted, listed = (request.split or "train").lower(), ", ".join(sorted(available))
    chosen = {
        name for name in available if _ROLES.get(name.lower(), name.lower()) == _ROLES.get(wanted, wanted)
    }
    if wanted in ("all", EVERY_FILE):
        return set(available)
    if not chosen and not request.split and len(available) == 1:
        request.notes.append(f"Using the {listed} split, the only one with images.")
    elif not chosen:
        remedy = "Leave out `split`" if listed == "train" else f"Choose `split` from: {listed}, all"
        raise UserError(f"{request.title} has no split {wanted!r}. {remedy}.")
    elif others := " or ".join(sorted(set(available) - chosen)):
        request.notes.append(f"Using the {min(chosen)} split, not {others}; `split` picks another, or all.")
    return chosen or set(available)


def _splits_among(names: Collection[str]) -> dict[str, str]:
    """The split of each of these sibling folders, or nothing if they are not splits.

    One word is not enough: CIFAR-100 has a class "train", and ImageNet a "test_tube".
    """
    exact = {_ROLES[name.lower()] for name in names if name.lower() in _ROLES}
    if len(exact) >= 2 or (exact and len(names) == 1):
        return {name: _ROLES.get(name.lower(), name) for name in names}
    # Names that differ only in that word: seg_train and seg_test, or trainA, trainB, testA and testB.
    roles = {name: role for name in names if (role := role_of(name))}
    rests = {_ROLE_WORD.sub("", name, count=1).rstrip("0123456789") for name in roles}
    alike = len(roles) > len(rests) and len(set(roles.values())) > 1 and len(names) <= len(roles) + 3
    return {name: roles.get(name, name) for name in names} if alike else {}


def choose_folders(request: Request, counts: Mapping[str, int]) -> dict[str, Folder]:
    """The folders of the chosen split, each with its path below the split. Nothing if there are no splits."""
    children = collections.defaultdict(set)
    for folder in map(parts, counts):
        for depth, name in enumerate(folder):
            children["".join(f"{part}/" for part in folder[:depth])].add(name)
    top, *others = sorted(parent for parent, names in children.items() if _splits_among(names)) or [""]
    splits, depth = _splits_among(children[top]), top.count("/")
    outside = sum(count for folder, count in counts.items() if folder == top or not folder.startswith(top))
    # In cat/train/ and dog/train/, the first level is the classes.
    beside = any(not each.startswith(top) for each in others) or (top and 2 * outside > sum(counts.values()))
    if not splits or beside or request.split == EVERY_FILE or (len(splits) == 1 and outside):
        return {}
    chosen, below = pick_split(request, set(splits.values())), dict[str, Folder]()
    if outside:
        request.notes.append(f"Left out {counted(outside, 'image')} outside the split folders.")
    for name in (name for name, role in splits.items() if role in chosen):
        folders = {
            folder: parts(folder)[depth + 1 :] for folder in counts if folder.startswith(f"{top}{name}/")
        }
        doubled = all(rest[:1] == (name,) for rest in folders.values())  # train.zip unpacks to train/train/.
        domain = _ROLE_WORD.sub("", name, count=1).strip(" _-")  # trainA and trainB are two domains.
        first = (domain,) if domain and list(splits.values()).count(splits[name]) > 1 else ()
        below |= {folder: first + rest[doubled:] for folder, rest in folders.items()}
    return below


def nested(root: str, names: Sequence[str]) -> list[tuple[str, str]]:
    """Each folder, and one in it that may be its copy: it has its name, or as many images as all the rest."""
    totals = collections.Counter[Folder]()
    for folder, count in collections.Counter(map(folder_of, names)).items():
        totals.update({parts(folder)[:end]: count for end in range(folder.count("/") + 1)})
    inner = (each for each in totals if each and totals[each] < totals[each[:-1]])
    alike = (each for each in inner if each[-1] == (root, *each)[-2] or 2 * totals[each] == totals[each[:-1]])
    return [
        ("".join(f"{part}/" for part in each[:-1]), "/".join([*each, ""]))
        for each in itertools.islice(alike, 8)
    ]


def without_shards(
    below: Mapping[str, Folder], counts: Mapping[str, int], names: Sequence[str], notes: list[str]
) -> Mapping[str, Folder]:
    """Drops a level of folders that only cut the set up: part1 and part2, or equal runs of consecutive files."""
    depth = class_depth(below.values())
    level = sorted({rest[depth] for rest in below.values() if rest[depth:]})
    files = (name.rpartition("/")[2] for name in names)
    even = len({counts[folder] for folder in sorted(below)[:-1]}) == 1 and re.fullmatch(
        r"0\d{3,}", "".join(level[:1])
    )
    if len(level) < 2 or not (
        all(map(_SHARD.fullmatch, level)) or (even and all(a < b for a, b in itertools.pairwise(files)))
    ):
        return below
    notes.append(f"The folders {abridge(level, limit=3)} are taken for shards, not classes.")
    return {folder: rest[depth + 1 :] for folder, rest in below.items()}


def class_depth(folders: Collection[Folder]) -> int:
    """The level of the class folders: the first at which the paths part, or else the last."""
    depth = 0
    while all(len(folder) > depth + 1 for folder in folders) and len({each[depth] for each in folders}) == 1:
        depth += 1
    return depth
