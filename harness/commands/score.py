"""`oodcast score`."""

import os
from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

from omegaconf import DictConfig, OmegaConf

from oodcast.harness.commands.work import carry_out, jobs_line
from oodcast.harness.errors import BadInput
from oodcast.harness.launch import slurm
from oodcast.harness.launch.snapshot import read_code
from oodcast.harness.plan.checks import check_plan
from oodcast.harness.plan.compose import ClusterConfig, RunConfig, apply_overrides, checked, key_errors
from oodcast.harness.plan.estimators import as_of_now, describe_estimators, prepare_estimators, scoring_version
from oodcast.harness.plan.filters import matching
from oodcast.harness.plan.images import with_images
from oodcast.harness.plan.model import EstimatorInfo, Plan
from oodcast.harness.plan.paths import absolute
from oodcast.harness.store.run import Run, save_plan

OPEN_KEYS = ("options", "development", "projnorm", "cluster", "data.root", "store.cache")
"""The other keys decide which trials there are, or what the stored rows mean."""


def main(arguments: Namespace) -> int:
    base, run = Run(arguments.folder), Run(arguments.out or arguments.folder)
    stored = base.plan()
    run.check_usable()
    if run != base and run.plan_file.exists():
        earlier = run.plan()
        if earlier.trials != stored.trials or earlier.suites != stored.suites:
            raise BadInput(f"--out: {run.path} holds another sweep")
        stored = earlier
    if run == base and not os.access(base.path, os.W_OK):
        raise BadInput(f"{base.path} is read-only: give --out, a folder of your own")
    plan, new = _extended(stored, arguments)
    light = all(_stored_logits_serve(plan, info) for info in new)
    if light and not any(override.lstrip("+").startswith("cluster") for override in arguments.overrides):
        plan = replace(plan, config=plan.config | {"cluster": asdict(ClusterConfig())})
    check_plan(plan)
    if plan.cluster["kind"] == "slurm" and not arguments.dry_run:
        slurm.check_slurm(run)
    chosen = [trial for trial in matching(plan, arguments.only) if base.trial(trial).training.exists()]
    if not chosen:
        raise BadInput(f"{base.path} has no such trial that is trained")
    plan, loader = with_images(plan, base, run, needed=not light)
    code, left = read_code(plan), sum(not run.is_done(plan, trial) for trial in chosen)
    print(f"Scoring {', '.join(info.name for info in new)} on {left:,} trials, from {'logits' if light else 'weights'}")
    print(jobs_line(run, plan, left), flush=True)
    if arguments.dry_run:
        return 0
    prepare_estimators(new)
    save_plan(run.plan_file, plan)
    if loader:
        loader.save(run.cache(plan.store))
    if run != base:
        _link(base, run)
    return carry_out(run, plan, chosen, code, wait=arguments.wait or plan.cluster["kind"] == "local")


def _extended(plan: Plan, arguments: Namespace) -> tuple[Plan, list[EstimatorInfo]]:
    """The plan with the new rows, which replace any of their families."""
    for override in arguments.overrides:
        key = override.lstrip("+").partition("=")[0]
        if not any(key == name or key.startswith(f"{name}.") for name in OPEN_KEYS):
            raise BadInput(f"{key}: `oodcast score` sets only {', '.join(OPEN_KEYS)}; use `oodcast run` for the rest")
    with key_errors():
        composed = OmegaConf.merge(OmegaConf.structured(RunConfig), plan.config)
    assert isinstance(composed, DictConfig)
    config: dict[str, Any] = asdict(checked(apply_overrides(composed, arguments.overrides)))
    config["store"]["cache"] = config["store"]["cache"] and absolute(config["store"]["cache"])
    config["search"] = plan.config["search"]
    names = {target.name for suite in plan.suites for target in suite.targets}
    if unknown := set(arguments.target or []) - names:
        raise BadInput(f"--target {unknown.pop()}: the targets are {', '.join(sorted(names))}")
    new = [
        replace(info, targets=arguments.target, added=True) for info in describe_estimators(arguments.estimator, config)
    ]
    replaced = {info.family for info in new}
    kept = [as_of_now(info) for info in plan.estimators if info.family not in replaced]
    # A row that has been scored on other targets keeps them.
    before = {(info.name, info.version): info.targets for info in plan.estimators}
    for index, info in enumerate(new):
        if info.targets and (earlier := before.get((info.name, info.version), [])) != []:
            new[index] = replace(info, targets=earlier and sorted({*earlier, *info.targets}))
    return replace(plan, config=config).with_estimators(kept + new, scoring_version()), new


def _stored_logits_serve(plan: Plan, info: EstimatorInfo) -> bool:
    meta_logits = all(plan.meta_logits_bytes(suite, view) for suite in plan.suites for view in suite.views)
    return set(info.needs) <= {"logits", "sweep"} and (not info.regressed or meta_logits)


def _link(base: Run, run: Run) -> None:
    """The other run's files, by symbolic link. Nothing here writes through one."""
    for pattern in ("trials/*/*.h5", "trials/*/weights.pt", "labels/*.h5"):
        for file in base.path.glob(pattern):
            if not os.path.lexists(link := run.path / file.relative_to(base.path)):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file)
