"""Adding estimators to a finished run."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from oodcast.estimators.base import FROM_LOGITS
from oodcast.harness.api.work import Finished, carry_out, jobs_line
from oodcast.harness.code import is_user_code, user_version
from oodcast.harness.errors import BadInput
from oodcast.harness.launch import slurm
from oodcast.harness.launch.snapshot import read_code
from oodcast.harness.plan.checks import check_cluster, check_plan
from oodcast.harness.plan.compose import apply_overrides, checked, composed
from oodcast.harness.plan.estimators import describe_estimators, prepare_estimators
from oodcast.harness.plan.images import missing_images
from oodcast.harness.plan.inherit import current_plan
from oodcast.harness.plan.paths import absolute
from oodcast.harness.plan.setups import check_logits_were_read_rightly
from oodcast.harness.runtime.nets import NO_WEIGHTS, code_as_trained
from oodcast.harness.spec.filters import matching
from oodcast.harness.spec.ids import with_requests
from oodcast.harness.spec.plan import EstimatorInfo, Plan, Trial
from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.store.cache import Cache
from oodcast.harness.store.run import Run

OPEN_KEYS = ("options", "development", "ranked", "projnorm", "cluster", "data.root", "data.pixel_range", "store.cache")
"""The other keys decide which trials there are, or what the stored rows mean."""


def score_run(
    folder: Path,
    estimators: Sequence[str],
    overrides: Sequence[str],
    out: Path | None,
    *,
    targets: list[str] | None,
    only: Sequence[str],
    dry_run: bool,
    wait: bool,
) -> Finished | None:
    base, run = Run(folder), Run(out or folder)
    stored, their_cache = _stored_plan(base, run)
    usual = (run if run.plan_file.exists() else base).cluster()
    plan, cluster = _overridden(stored, usual, overrides)
    plan, new = _extended(plan, estimators, targets)
    check_plan(plan)
    chosen = [trial for trial in matching(plan, only) if base.trial(trial).training.exists()]
    if not chosen:
        raise BadInput(f"{base.path} has no such trial that is trained")
    # The launch asks for the new rows alone. Whatever becomes of it, the sweep's own trials stay done.
    work = with_requests(replace(plan, estimators=[replace(info, added=False) for info in new]))
    left = [trial for trial in chosen if not run.is_done(work, trial)]
    light = all(_stored_logits_serve(stored, info) for info in new)
    if not run.plan_file.exists():
        usual = cluster
    if light and not any(override.lstrip("+").startswith("cluster") for override in overrides):
        cluster = ClusterConfig()
    check_cluster(plan, cluster)
    if cluster.kind == "slurm" and not dry_run:
        slurm.check_slurm(run)
    if not light:
        _check_models(base, plan, left)
    check_logits_were_read_rightly(base, plan, left, run_nets=not light)
    loader = None
    with suppress(*([BadInput] if light else [])):  # An estimator may read images without having declared it.
        loader = missing_images(plan, run, their_cache)
    code = read_code(replace(work, setups=[]))  # A trained model runs from the copy of its file that trained it.
    names = ", ".join(info.name for info in new)
    print(f"Scoring {names} on {len(left):,} trials, from {'logits' if light else 'weights'}")
    print(jobs_line(run, work, cluster, left), flush=True)
    if dry_run:
        return None
    prepare_estimators(new)
    run.save(plan, usual)
    if their_cache:
        _link(base, run, their_cache, run.cache(plan.config.store))
    if loader:
        loader.save()
    return carry_out(run, work, cluster, chosen, code, "score", wait)


def _stored_plan(base: Run, run: Run) -> tuple[Plan, Cache | None]:
    """With `--out`, also the original's cache, which is only read."""
    plan = current_plan(base)
    base.check_links()
    run.check_usable()
    if run == base:
        if not os.access(base.path, os.W_OK):
            raise BadInput(f"{base.path} is read-only: give --out, a folder of your own")
        return plan, None
    theirs = base.cache(plan.config.store)
    if run.plan_file.exists():
        earlier = current_plan(run)
        if earlier.trials != plan.trials or _fingerprints(earlier) != _fingerprints(plan):
            raise BadInput(f"--out: {run.path} holds another sweep")
        plan = earlier
    if run.cache(plan.config.store) == theirs:
        plan.config.store.cache = None
    return plan, Cache(theirs)


def _fingerprints(plan: Plan) -> list[str]:
    return [info.fingerprint for suite in plan.suites for info in suite.all_sets]


def _overridden(plan: Plan, cluster: ClusterConfig, overrides: Sequence[str]) -> tuple[Plan, ClusterConfig]:
    for override in overrides:
        key = override.lstrip("+").partition("=")[0]
        if not any(key == name or key.startswith(f"{name}.") for name in OPEN_KEYS):
            raise BadInput(f"{key}: `oodcast score` sets only {', '.join(OPEN_KEYS)}; use `oodcast run` for the rest")
    config, cluster = checked(apply_overrides(composed(plan.config, cluster=cluster), overrides))
    config.store.cache = config.store.cache and absolute(config.store.cache)
    return replace(plan, config=replace(config, search=plan.config.search)), cluster


def _extended(plan: Plan, estimators: Sequence[str], targets: list[str] | None) -> tuple[Plan, list[EstimatorInfo]]:
    """The plan with the new rows, which replace any of their families."""
    names = {name for suite in plan.suites for each in suite.targets for name in (each.name, each.plain_name)}
    if unknown := set(targets or []) - names:
        raise BadInput(f"--target {unknown.pop()}: the targets are {', '.join(sorted(names))}")
    before, new = {(info.name, info.version): info for info in plan.estimators}, []
    for info in describe_estimators(estimators, plan.config, plan.inherited):
        covered = targets
        if targets and (earlier := before.get((info.name, info.version))):
            covered = earlier.targets and sorted({*earlier.targets, *targets})  # A row keeps its other targets.
        new.append(replace(info, targets=covered, added=True))
    kept = [info for info in plan.estimators if info.family not in {each.family for each in new}]
    return replace(plan, estimators=kept + new), new


def _stored_logits_serve(plan: Plan, info: EstimatorInfo) -> bool:
    kept = all(plan.meta_logits_bytes(suite, subset) for suite in plan.suites for subset in suite.class_subsets)
    return set(info.needs) <= FROM_LOGITS and (not info.regressed or kept)


def _check_models(base: Run, plan: Plan, trials: list[Trial]) -> None:
    if trials and not any(base.trial(trial).weights.exists() for trial in trials):
        raise BadInput(NO_WEIGHTS)
    for index, trial in {trial.setup: trial for trial in trials}.items():
        if is_user_code((setup := plan.setups[index]).model.name):
            with suppress(OSError, SyntaxError):
                if user_version(code_as_trained(base.trial(trial))) == setup.code:
                    continue
            raise BadInput(f"the file of the model {setup.label} has changed or gone since it was trained")


def _link(base: Run, run: Run, their_cache: Cache, our_cache: Path) -> None:
    """The other run's files, by symbolic link. Nothing here writes through one."""
    patterns = ("trials/*/*.h5", "trials/*/weights.pt", "labels/*.h5")
    links = {run.path / file.relative_to(base.path): file for each in patterns for file in base.path.glob(each)}
    if their_cache.folder:
        links |= {our_cache / file.name: file for file in their_cache.folder.glob("s*-*.pt")}
    for link, file in links.items():
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)  # It may lead to where the original was before a move.
            link.symlink_to(file)
