"""Signal propagation in one trial of each model."""

import pandas as pd
import torch

from oodcast.harness.plan.model import Trial
from oodcast.harness.score.subject import load_trained
from oodcast.harness.store.analysis import SIGNAL
from oodcast.harness.train.context import Context
from oodcast.models.signal import propagation

MOST_IMAGES, MOST_VALUES = 500, 2**22


def signal_table(context: Context, trials: list[Trial]) -> pd.DataFrame:
    """At the start, on Gaussian noise and with batch statistics. After training, on training images in eval mode."""
    rows = []
    for trial in trials:
        suite, trained = context.plan.suite(trial), load_trained(context, trial).eval()
        count = min(MOST_IMAGES, max(16, MOST_VALUES // (suite.channels * suite.size**2)))
        inputs = trained.normalise(context.images(suite.train)[:count].to(context.ranks.device))
        noise = torch.randn(inputs.shape, generator=torch.Generator().manual_seed(0)).to(inputs.device)
        stages = {"initial": (context.initial_model(trial).net.train(), noise), "trained": (trained.net, inputs)}
        for stage, (net, given) in stages.items():
            rows += [(trial.id, stage, block, *each) for block, each in enumerate(propagation(net, given))]
    return pd.DataFrame(rows, columns=SIGNAL)
