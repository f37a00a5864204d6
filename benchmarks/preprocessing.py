"""`oodcast estimate` against each publisher's own preprocessing: `python -m benchmarks.preprocessing ZIP [MODEL ...]`.

The zip has ImageNet images in folders that are named by WordNet id. The nets' weights are downloaded.
"""

import sys
import zipfile
from collections.abc import Callable
from typing import Any

import timm
import torch
from PIL import Image
from timm.data import ImageNetInfo, create_transform, resolve_model_data_config

import oodcast

MODELS = ["resnet18", "resnet50", "vit_tiny_patch16_224", "convnext_atto", "efficientnet_b0", "microsoft/resnet-50"]


def publishers_way(name: str) -> Callable[[list[Image.Image]], Any]:
    if "/" in name:
        from transformers import AutoImageProcessor, AutoModelForImageClassification

        processor, model = (
            AutoImageProcessor.from_pretrained(name),
            AutoModelForImageClassification.from_pretrained(name),
        )
        return lambda images: model(**processor(images, return_tensors="pt")).logits
    net = timm.create_model(name, pretrained=True).eval()
    transform = create_transform(**resolve_model_data_config(net))
    return lambda images: net(torch.stack([transform(image) for image in images]))


@torch.no_grad()
def publishers_accuracy(name: str, path: str) -> float:
    classify, classes, right = publishers_way(name), ImageNetInfo().label_names(), 0
    with zipfile.ZipFile(path) as archive:
        files = [file for file in archive.namelist() if not file.endswith("/")]
        for first in range(0, len(files), 8):
            batch = files[first : first + 8]
            found = classify([Image.open(archive.open(file)).convert("RGB") for file in batch]).argmax(1)
            right += sum(classes[label] == file.split("/")[-2] for label, file in zip(found, batch, strict=True))
    return right / len(files)


if __name__ == "__main__":
    path, blank = sys.argv[1], {"images": torch.zeros(1, 8, 8, dtype=torch.uint8)}
    for name in sys.argv[2:] or MODELS:
        ours = oodcast.estimate(name, path, blank, estimators="source_accuracy")["source"]["accuracy"]
        print(f"{name}: oodcast {ours:.1%}, the publisher's own {publishers_accuracy(name, path):.1%}", flush=True)
