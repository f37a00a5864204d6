"""Matching the work in a run of format 1 to today's ids, so that none of it is done again.

Format 1 hashed oodcast's source into its ids, so they cannot be computed again. They stay as the names of folders
and files, and each is paired with the hash that its stored settings get today.
"""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from oodcast.estimators.registry import split_variants
from oodcast.harness.code import digest, is_user_code, source, split_reference, user_files, user_version
from oodcast.harness.errors import PASSING_ERROR, BadInput
from oodcast.harness.runtime.nets import code_as_trained, copy_in_run
from oodcast.harness.spec import ids
from oodcast.harness.spec.plan import Inherited, Plan, Setup
from oodcast.harness.status.launches import launches
from oodcast.harness.store import hdf5
from oodcast.harness.store.files import Damaged
from oodcast.harness.store.records import read_config
from oodcast.harness.store.run import Run, TrialFolder, plan_of, read_plan_file

if TYPE_CHECKING:
    import pandas as pd

RELEASED_CODE = '"oodcast_code": "637983fee04b4e87"'
"""The code whose results have the version number 1."""


def current_plan(run: Run) -> Plan:
    """The run's plan, with what it inherits if it is still in format 1."""
    run.check_is_run()
    content = read_plan_file(run.plan_file)
    if content["format"] > 1:
        return plan_of(content)
    plans = [_with_todays_code(run, each) for each in [*_launched_plans(run), plan_of(content)]]
    # A model file that was edited only in its prose was trained twice. The trial that got furthest is taken.
    trials = [*_unplanned_trials(run, plans), *(pair for plan in plans for pair in _trials(plan))]
    pairs = dict(sorted(trials, key=lambda pair: _progress(run.trial(pair[1]))))
    for plan in plans:
        pairs |= {ids.search_key(plan, version=1): plan.search} if plan.search else {}
        pairs |= plan.inherited.ids if _scored_by_the_release(run, plan) else {}
    latest, estimates = plans[-1], _stored_estimates(run, plans[-1])
    pairs |= _users_estimators(run, latest, estimates)
    # `score` made its rows part of the request, so a trial that it left out is done under an earlier one.
    keys = [ids.request_key(suite, latest.estimators) for suite in latest.suites]
    alike = [plan for plan in plans if [ids.request_key(suite, plan.estimators) for suite in plan.suites] == keys]
    latest = max(
        (replace(latest, requests=plan.requests) for plan in reversed(alike)),
        key=lambda plan: sum(run.is_done(plan, trial) for trial in plan.trials),
    )
    # Format 1 stored an error of the machine as a result. Its trials are then checked for estimates to make again.
    if not any(map(PASSING_ERROR.search, estimates["error"].unique())):
        pairs |= zip(keys, latest.requests, strict=True)
    sets = sorted({suite.train.fingerprint for plan in plans for suite in plan.suites})
    return replace(latest, inherited=Inherited(ids=pairs, training_sets=sets))


def _launched_plans(run: Run) -> Iterator[Plan]:
    for launch in launches(run):
        with suppress(BadInput):  # A damaged plan of an earlier launch must not block the run.
            yield launch.plan


def _progress(folder: TrialFolder) -> tuple[bool, bool]:
    return folder.training.exists(), folder.path.exists()


def _trials(plan: Plan) -> Iterator[tuple[str, str]]:
    setups = [ids.setup_key(setup, plan.suites[setup.suite].train) for setup in plan.setups]
    for trial in plan.trials:
        yield ids.trial_key(setups[trial.setup], plan.recipe(trial), trial.seed, trial.parent, version=1), trial.id


def _unplanned_trials(run: Run, plans: list[Plan]) -> Iterator[tuple[str, str]]:
    """Those of `oodcast train -m out=DIR`, which stored the plan of its first trial alone."""
    planned, known = {trial.id for plan in plans for trial in plan.trials}, plans[-1].setups[0]
    for file in (file for file in run.path.glob("trials/*/train.h5") if file.parent.name not in planned):
        with suppress(Damaged):
            config = read_config(file)
            # The file has neither a user's code nor a checkpoint's digest, so those must be the plan's.
            same = (config.model.name, config.model.checkpoint) == (known.model.name, known.model.checkpoint)
            if same or not (config.model.checkpoint or is_user_code(config.model.name)):
                setup = known if same else replace(known, code=config.model.name, checkpoint_digest="")
                setup = replace(setup, model=config.model, mean=config.input.mean, std=config.input.std)
                key = ids.trial_key(ids.setup_key(setup, config.data), config.train, config.seed, "", version=1)
                yield key, file.parent.name


def _stored_estimates(run: Run, plan: Plan) -> pd.DataFrame:
    from oodcast.harness.reduce.collect import collect  # pandas is slow to import.

    return collect(run, plan).table("estimates")


def _users_estimators(run: Run, plan: Plan, estimates: pd.DataFrame) -> dict[str, str]:
    """Score files name the run's copy of each estimator's file. A row that was clipped to 0 or 1 is made again."""
    clipped = set(estimates["estimator"][estimates["predicted"].isin([0, 1])])
    wanted = {
        info.version: info for info in plan.estimators if is_user_code(info.reference) and info.name not in clipped
    }
    pairs = {}
    for trial in estimates.drop_duplicates("estimator")["trial"].unique() if wanted else []:
        for file in run.trial(trial).all_scores():
            with suppress(OSError, SyntaxError, Damaged):
                with hdf5.read(file) as scores:
                    used = json.loads(scores.attrs["config"])["estimators"]
                for each in (each for each in used if each["version"] in wanted):
                    copy, variants = split_variants(copy_in_run(each["reference"], file))
                    if copy != split_variants(wanted[each["version"]].reference)[0]:
                        names = [split_reference(copy)[1], *variants]
                        pairs[ids.estimator_key(names, user_version(copy), each["options"], version=1)] = each[
                            "version"
                        ]
    return pairs


def _scored_by_the_release(run: Run, plan: Plan) -> bool:
    for file in (run.trial(trial).scores(plan.request(trial)) for trial in plan.trials):
        with suppress(FileNotFoundError, Damaged), hdf5.read(file) as scores:
            return RELEASED_CODE in scores.attrs["versions"]
    return False


def _with_todays_code(run: Run, plan: Plan) -> Plan:
    return replace(plan, setups=[replace(setup, code=_todays_code(run, plan, setup)) for setup in plan.setups])


def _todays_code(run: Run, plan: Plan, setup: Setup) -> str:
    """Today's hash of a user's model file as it was then, which is looked for among the run's copies."""
    if not is_user_code(setup.model.name):
        return setup.code
    file, name = split_reference(setup.model.name)
    copies = sorted(run.path.glob(f"code/*/user/{digest(str(file.parent))}/*"))
    copies = [copy for copy in copies if copy.name == file.name]
    for candidate in (*copies, file):
        with suppress(OSError, SyntaxError):
            if _format_1_version(candidate, name) == setup.code:
                return user_version(f"{candidate}:{name}")
    # Format 1's hash depends on the version of Python, so it may match no copy.
    # A finished trial names the copy that it was trained from.
    for folder in (run.trial(trial) for trial in plan.trials if plan.setups[trial.setup].code == setup.code):
        with suppress(OSError, Damaged):
            if (trained := code_as_trained(folder)) != setup.model.name:
                return user_version(trained)
    versions = {user_version(f"{copy}:{name}") for copy in copies}
    return versions.pop() if len(versions) == 1 else setup.code


def _format_1_version(file: Path, name: str) -> str:
    trees = [ast.parse(source(each)) for each in user_files(file)]
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return digest(name, digest(sorted(map(ast.unparse, trees))))
