"""Telling classes from splits, domains and cameras in a tree of folders."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from oodcast.datasets.listing import Listing, clean_name, image_files
from oodcast.datasets.stream import IN_ARCHIVE

type Files = list[tuple[tuple[str, ...], str]]
SPLIT = re.compile(
    r"(?<![a-z])(train|val|test|eval|dev|holdout|unlabel)(ing|id|idate|idation|uation|l?ed)?(set)?(?![a-z])"
)
MASKS = re.compile(r"masks?|labels|annotations|thumbnails")
RECORDING = re.compile(
    r"(cam|camera|site|station|device|scanner|sensor|microscope|hospital|centre|center|lab|session|batch|run|day|week"
    r"|fold|part|shard|video|clip|sequence|slide|patient|subject|participant)([ _-]?\d+|[ _-][a-z0-9]+)"
    r"|(19|20)\d\d[ _.-]\d\d([ _.-]\d\d)?|images?|masks?|labels|annotations|thumbnails"
)


def are_splits(names: Collection[str]) -> bool:
    """`train` alone may be a vehicle, so it takes two kinds of split that make up half of the names."""
    kinds = [found[1] for name in names if (found := SPLIT.search(name.casefold()))]
    return len(set(kinds)) > 1 and 2 * len(kinds) >= len(names)


def are_recordings(names: Collection[str]) -> bool:
    """Whether the names say where or when images were taken, and not what they show."""
    return len(names) > 1 and all(RECORDING.fullmatch(name.casefold()) for name in names)


def read_tree(folder: Path) -> dict[str, Listing]:
    """Loose images or class folders under the name "", or else each domain or split under its own name."""
    found = image_files(folder)
    # A zip often wraps everything in one folder.
    while len({parts[0] for parts, _ in found}) == 1 and (
        min(len(parts) for parts, _ in found) > 2 or (found[0][0][0] == folder.stem and folder.suffix.lower() == ".zip")
    ):
        found = [(parts[1:], file) for parts, file in found]
    if all(len(parts) == 1 for parts, _ in found):
        return {"": Listing([file for _, file in found], [])}
    _check_none_is_loose(found)
    if are_splits({parts[0] for parts, _ in found}):
        return {name: _split(files) for name, files in _by_top_folder(found).items()}
    # Domains repeat their classes. Classes that each have one `images` folder are not domains.
    pairs = {(parts[0], clean_name(parts[1]).casefold()) for parts, _ in found}
    inner = {name for _, name in pairs}
    if min(len(parts) for parts, _ in found) < 3 or not 1 < len(inner) < len(pairs) or are_recordings(inner):
        return {"": _classes(found)}
    if are_splits(inner):
        found = [((parts[1], parts[0], *parts[2:]), file) for parts, file in found]
    domains = _by_top_folder(found)
    note = f"{folder} is read as domain/class folders, with the domains {', '.join(list(domains)[:6])}"
    return {name: replace(_classes(files), note=note) for name, files in domains.items()}


def pooled(folder: Path) -> Listing:
    """All the images below a folder as one set without labels."""
    found = image_files(folder)
    tops = sorted({parts[0] for parts, _ in found if len(parts) > 1})
    if (
        len(tops) > 1
        and (masks := [name for name in tops if MASKS.fullmatch(name.casefold())])
        and are_recordings(tops)
    ):
        raise ValueError(f"{folder} has the folder {masks[0]} beside its images: name the folder of the images")
    nested = len(tops) > 1 and min(len(parts) for parts, _ in found) > 2
    note = f"the folders of {folder} are pooled as one set: {', '.join(tops[:6])}" if nested or are_splits(tops) else ""
    return Listing([file for _, file in found], [], note=note)


def _check_none_is_loose(found: Files) -> None:
    if loose := [file for parts, file in found if len(parts) == 1]:
        raise ValueError(
            f"{loose[0].replace(IN_ARCHIVE, '/')} is in no class folder, unlike other images: "
            "move it, or put unlabelled: before the path"
        )


def _by_top_folder(found: Files) -> dict[str, Files]:
    groups: dict[str, Files] = {}
    for parts, file in found:
        groups.setdefault(clean_name(parts[0]), []).append((parts[1:], file))
    return groups


def _split(found: Files) -> Listing:
    if all(len(parts) == 1 for parts, _ in found):
        return Listing([file for _, file in found], [])
    _check_none_is_loose(found)
    return _classes(found)


def _classes(found: Files) -> Listing:
    return Listing([file for _, file in found], [clean_name(parts[0]) for parts, _ in found])
