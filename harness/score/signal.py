"""Signal propagation in one trial of each model."""

import pandas as pd
import torch

from oodcast.harness.runtime.context import Context
from oodcast.harness.spec.plan import Trial
from oodcast.harness.store.analysis import SIGNAL
from oodcast.models.signal import propagation

MOST_IMAGES, MOST_VALUES = 500, 2**22


def signal_table(context: Context, trials: list[Trial]) -> pd.DataFrame:
    """At the start, on Gaussian noise and with batch statistics. After training, on training images in eval mode."""
    rows = []
    for trial in trials:
        suite, trained = context.plan.suite(trial), context.trained_model(trial).eval()
        count = min(MOST_IMAGES, max(16, MOST_VALUES // (suite.channels * suite.size**2)))
        inputs = trained.normalise(context.sets.images(suite.train)[:count].to(context.ranks.device))
        noise = torch.randn(inputs.shape, generator=torch.Generator().manual_seed(0)).to(inputs.device)
        stages = {"initial": (context.initial_model(trial).net.train(), noise), "trained": (trained.net, inputs)}
        for stage, (net, given) in stages.items():
            rows += [(trial.id, stage, block, *each) for block, each in enumerate(propagation(net, given))]
    return pd.DataFrame(rows, columns=SIGNAL)
