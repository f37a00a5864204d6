"""What sweeps take on a GPU by arithmetic, and what is made once for all their trials."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

from oodcast.datasets import corruptions
from oodcast.datasets.meta import MetaSets
from oodcast.datasets.published import CATALOG
from oodcast.harness.launch.arithmetic import CARD_BYTES, Arithmetic
from oodcast.harness.launch.work import work_on
from oodcast.harness.plan.build import make_plan
from oodcast.harness.plan.compose import built_in, checked, compose_sweep
from oodcast.harness.runtime import nets
from oodcast.harness.runtime.context import Context
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.store.labels import save_labels
from oodcast.harness.store.run import Run
from oodcast.models import create_model
from oodcast.models.footprint import footprint
from tests.helpers import TINY, oodcast


def published_counts(reference):
    name, _, split = reference.removeprefix("masked:").partition(":")
    splits = CATALOG[name].splits
    return [splits[split].count] if split in splits else [each.count for each in splits.values()]


def at_full_size(sweep, folder, *settings):
    """The sweep's own nets and recipes, planned on a few images and then given its sets' published sizes."""
    data = checked(compose_sweep(sweep, []))[0].data
    pixels = np.random.default_rng(0).integers(256, size=(24, 16, 16, data.channels), dtype=np.uint8)
    np.savez(folder / "few.npz", images=pixels, labels=np.arange(24) % 2)
    stand_in = [f"data.source={folder / 'few.npz'}", f"data.targets=[{folder / 'few.npz'}]", "data.corruptions=[]"]
    stand_in += ["data.holdout=null", "meta.photos=null", "ranked=[]", "development=[]", "cluster=slurm"]
    config = compose_sweep(sweep, [*stand_in, "model.pretrained=false", *settings])
    plan, _ = make_plan(sweep, config, download=False)
    source = published_counts(data.source)
    targets = [count for each in data.targets for count in published_counts(each)] or [max(source)]
    held_out = min(10_000, int(data.validation * sum(source)))

    def enlarged(suite):
        validation = suite.validation and replace(suite.validation, images=held_out)
        return replace(
            suite,
            train=replace(suite.train, images=sum(source) - held_out),
            class_subsets=[replace(suite.class_subsets[0], validation=validation)],
            targets=[replace(suite.targets[0], images=count) for count in targets],
        )

    plan = replace(plan, suites=list(map(enlarged, plan.suites)))
    return Arithmetic(Run(folder / "run"), plan, checked(config)[1]), plan


@pytest.mark.parametrize("sweep", [name for name in built_in() if name.startswith(("hess_grad_", "vp_"))])
def test_each_sweep_of_the_papers_fits_a_40_gb_card_and_saves_well_within_its_time_limit(sweep, tmp_path):
    arithmetic, plan = at_full_size(sweep, tmp_path)
    needs, limit = list(map(arithmetic.of, plan.trials)), 60 * arithmetic.cluster.timeout_min
    assert max(need.peak_bytes for need in needs) < CARD_BYTES
    assert max(need.longest_seconds for need in needs) < limit / 3
    shares = arithmetic.scoring_jobs(plan.trials, len(plan.trials))
    assert max(need.costly_seconds for need in needs) / shares < limit


def test_without_micro_batches_projnorm_at_448_pixels_does_not_fit_and_the_dry_run_says_so(tmp_path):
    arithmetic, plan = at_full_size("hess_grad_iwildcam", tmp_path, "options.projnorm.micro_batch=null")
    assert arithmetic.of(plan.trials[0]).peak_bytes > 44e9
    assert "options.projnorm.micro_batch" in arithmetic.lines(plan.trials)[1]
    assert "GPU-hours" in oodcast("run", TINY, "--dry-run", "--out", tmp_path / "out").stdout


def test_resnet_50_has_its_published_operations():
    net, inputs = create_model("resnet50", num_classes=1000).eval(), torch.zeros(1, 3, 224, 224)
    assert footprint(net, inputs, gradients=False).flops == pytest.approx(2 * 4.09e9, rel=0.01)


def test_activations_are_the_tensors_that_the_backward_pass_reads():
    net = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.ReLU(), torch.nn.Linear(7, 3))
    assert footprint(net, torch.zeros(2, 5), gradients=True).activation_bytes == 4 * (5 + 7)


def test_large_meta_sets_and_corruptions_are_made_once_for_all_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr("oodcast.harness.spec.plan.META_BYTES", 0)
    settings = ["search.seeds=2", "estimators=[fid]", "data.corrupt=mnist_5k:test", "data.corruptions=[blur]"]
    blur, run = mock.Mock(wraps=corruptions.OWN["blur"]), Run(tmp_path)
    monkeypatch.setitem(corruptions.OWN, "blur", blur)
    for _ in range(2):
        plan, loader = make_plan("tiny", compose_sweep(TINY, settings), run)
        run.save(plan, ClusterConfig())
        save_labels(run, loader.sets.values())
        loader.save()
    assert blur.call_count == 1
    with mock.patch.object(MetaSets, "images", autospec=True, side_effect=MetaSets.images) as made:
        for trial in plan.trials:
            work_on(Context(run=run, plan=plan, ranks=Ranks(nets.CPU)), trial)
    assert made.call_count == plan.config.meta.sets
    assert all(run.is_done(plan, trial) for trial in plan.trials)
