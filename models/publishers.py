"""Where a model's name leads, and the preprocessing and class names with which it was published."""

import json
import re
from pathlib import Path
from typing import Any

from oodcast.models import huggingface
from oodcast.models.formats import EXPORT, format_of, unreadable

TRANSFORMERS, EXPORTED, TORCHVISION = "transformers:", "export:", "torchvision:"
TIMM_FOLDER, TIMM_HUB = "local-dir:", "hf-hub:"
WITH_WEIGHTS = (TRANSFORMERS, EXPORTED, TIMM_FOLDER, TIMM_HUB)
"""Such a name stands for a net together with its weights."""
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def full_name(name: str) -> str:
    """A folder, a file or a name on Hugging Face's hub gets the prefix that says how to load it."""
    if name.startswith((*WITH_WEIGHTS, TORCHVISION)):
        return name
    path = Path(name).expanduser().absolute()
    if (config := path / "config.json").is_file():
        return (TIMM_FOLDER if "pretrained_cfg" in json.loads(config.read_bytes()) else TRANSFORMERS) + str(path)
    if path.exists() and (kind := format_of(path)):
        if kind != EXPORT:
            raise unreadable(path, kind)
        return EXPORTED + str(path)
    if path.suffix == ".py":
        raise ValueError(f"name the class or function that makes the net, as {name}:NAME")
    if path.is_file():
        raise ValueError("it is a file of weights: give it as the checkpoint, and name its architecture as the model")
    if "/" in name and (path.exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or path.parent.is_dir()):
        raise ValueError(f"{path} " + ("has no config.json or train.h5" if path.exists() else "does not exist"))
    if name.startswith("timm/"):
        return name.removeprefix("timm/")
    return TRANSFORMERS + name if "/" in name else name


def local_files(name: str) -> list[Path]:
    """The files on this machine that a full name stands for."""
    path = Path(name.partition(":")[2])
    if not (name.startswith(WITH_WEIGHTS) and path.is_absolute()):
        return []
    return (
        [path]
        if path.is_file()
        else sorted(file for each in ("*config.json", "*model*") for file in path.glob(each) if file.is_file())
    )


def published(name: str) -> dict[str, Any]:
    """Whichever are known of `size`, `crop`, `crop_mode`, `interpolation`, `mean`, `std`, `classes` and `outputs`."""
    if name.startswith(TRANSFORMERS):
        place = name.removeprefix(TRANSFORMERS)
        classes = huggingface.class_names(place)
        return huggingface.preprocessing(place) | {"classes": classes, "outputs": len(classes)}
    if name.startswith(TORCHVISION):
        from torchvision.models import get_model_weights

        weights = get_model_weights(name.removeprefix(TORCHVISION)).DEFAULT
        steps = weights.transforms()
        geometry = resize_and_crop(steps.resize_size[0], steps.crop_size[0])
        return geometry | {
            "interpolation": steps.interpolation.value,
            "mean": steps.mean,
            "std": steps.std,
            "outputs": 1000,
        }
    return timm_settings(_timm_config(name))


def resize_and_crop(resized: int, size: int) -> dict[str, Any]:
    """torchvision's `Resize` and `CenterCrop`. timm divides the size by the share and rounds down."""
    return {"size": size, "crop": size / (resized + 1e-6), "crop_mode": "center"}


def timm_settings(config: dict[str, Any]) -> dict[str, Any]:
    if not config:
        return {}
    return {
        "size": config["input_size"][1:],
        "crop": config.get("crop_pct", 0.875),
        "crop_mode": config.get("crop_mode", "center"),
        "outputs": config.get("num_classes"),
        "classes": config.get("label_names"),
        **{key: config.get(key) for key in ("interpolation", "mean", "std")},
    }


def _timm_config(name: str) -> dict[str, Any]:
    import timm  # It is slow to import, and our own nets do without it.
    from timm.models._hub import load_model_config_from_hf, load_model_config_from_path

    if name.startswith((TIMM_FOLDER, TIMM_HUB)):
        read = load_model_config_from_path if name.startswith(TIMM_FOLDER) else load_model_config_from_hf
        return dict(read(name.partition(":")[2])[0])
    found = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    return dict(found.to_dict()) if found else {}


def imagenet_names() -> list[list[str]]:
    """The 1,000 classes as WordNet ids, as their first name and as all their names."""
    from timm.data.imagenet_info import ImageNetInfo

    info = ImageNetInfo()
    descriptions = [info.index_to_description(index) for index in range(1000)]
    return [info.label_names(), [each.partition(",")[0] for each in descriptions], descriptions]


def recorded(settings: dict[str, Any]) -> dict[str, Any]:
    """The same facts from a checkpoint, as the scripts of timm and torchvision and most others name them."""
    found: dict[str, Any] = {}
    if size := next((settings[key] for key in ("input_size", "img_size", "image_size") if key in settings), None):
        found["size"] = size[-2:] if isinstance(size, list | tuple) else size
        # timm's script keeps the model's crop at another size. Most others squeeze the whole image.
        if not settings.keys() & {"crop_pct", "arch"}:
            found |= {"crop": 1.0, "crop_mode": "squash", "interpolation": "bilinear"}
    if "val_crop_size" in settings:
        found = resize_and_crop(settings["val_resize_size"], settings["val_crop_size"]) | IMAGENET
    for key in ("mean", "std"):
        if isinstance(values := settings.get(key), list | tuple) and all(0 <= each <= 1 for each in values):
            found[key] = list(values)
    if "crop_pct" in settings:
        found["crop"] = settings["crop_pct"]
    if settings.get("interpolation") in ("bilinear", "bicubic", "nearest", "lanczos"):
        found["interpolation"] = settings["interpolation"]
    if isinstance(found.get("size"), str | float | dict):
        del found["size"]
    return found | _recorded_classes(settings)


def _recorded_classes(settings: dict[str, Any]) -> dict[str, Any]:
    found = {}
    for key in ("classes", "class_names"):
        if isinstance(names := settings.get(key), list | tuple):
            found["classes"] = [str(name) for name in names]
    if isinstance(places := settings.get("class_to_idx"), dict):
        found["classes"] = [str(name) for name in sorted(places, key=places.__getitem__)]
    return found


def timm_options(settings: dict[str, Any]) -> dict[str, Any]:
    """What timm's script passed to the net's constructor. A checkpoint may not point to other files."""
    options = dict(settings["model_kwargs"]) if isinstance(settings.get("model_kwargs"), dict) else {}
    options |= {
        option: settings[key] for key, option in (("gp", "global_pool"), ("bn_eps", "bn_eps")) if key in settings
    }
    return {key: value for key, value in options.items() if not key.startswith(("checkpoint", "pretrained", "cache"))}
