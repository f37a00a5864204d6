"""The diversity and correlation shift from each source to each of its labelled targets."""

import math
from functools import cache

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from oodcast.datasets.shift import shifts
from oodcast.harness.errors import as_bad_input
from oodcast.harness.runtime.context import Context
from oodcast.harness.spec.plan import SetInfo
from oodcast.harness.store.analysis import SHIFT
from oodcast.models import Classifier, create_model

MOST_IMAGES = 2000
LEAST_SIZE = 64
REPEATS = 5


def shift_table(context: Context, backbone: str) -> pd.DataFrame:
    """On the features of a frozen, pretrained net. A pair with too few images gets NaN."""

    @cache
    def model(channels: int, size: int) -> Classifier:
        with as_bad_input(f"--backbone {backbone}"):
            net = create_model(backbone, num_classes=0, in_chans=channels, input_size=size, pretrained=True)
        return Classifier(net, [0.45], [0.225], channels_last=True).eval().to(context.ranks.device)

    @cache
    @torch.no_grad()
    def features(info: SetInfo) -> Tensor:
        images, found = context.sets.images(info), []
        size = max(LEAST_SIZE, images.shape[-1])
        reader = model(images.shape[1], size)
        for rows in torch.arange(min(MOST_IMAGES, info.images)).split(64):
            pixels = interpolate(images[rows].to(context.ranks.device).float(), size, mode="bilinear")
            found.append(reader.net(reader.normalise(pixels)).flatten(1).cpu())
        return torch.cat(found)

    rows = {}
    for suite in context.plan.suites:
        for target in (each for each in suite.targets if each.labelled):
            mask = torch.tensor(suite.class_subsets[target.class_subset].mask or range(len(suite.classes)))
            labels = context.sets.labels(suite.train)[:MOST_IMAGES], mask[context.sets.labels(target)[:MOST_IMAGES]]
            pair = features(suite.train), features(target)
            try:
                found = np.array([shifts(pair, labels, seed) for seed in range(REPEATS)])
            except ValueError:
                found = np.full((REPEATS, 2), math.nan)
            key = suite.train.fingerprint, target.fingerprint
            rows[key] = (*key, suite.train.name, suite.train.images, backbone, *found.mean(0), *found.std(0, ddof=1))
    return pd.DataFrame(rows.values(), columns=SHIFT)
