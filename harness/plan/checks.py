"""Settings that are each sound, but not together."""

from oodcast.estimators.registry import BUILT_IN
from oodcast.harness.errors import BadInput
from oodcast.harness.plan.estimators import options_key
from oodcast.harness.spec.plan import EstimatorInfo, Plan
from oodcast.harness.spec.published import figures_in
from oodcast.harness.spec.settings import ClusterConfig, SweepConfig


def check_cluster(plan: Plan, cluster: ClusterConfig) -> None:
    if cluster.kind == "local" and cluster.nodes > 1:
        raise BadInput("cluster.nodes: more than one node needs cluster=slurm")
    if 0 < cluster.gpus < cluster.ranks_per_node:
        raise BadInput(f"cluster.tasks_per_node: {cluster.ranks_per_node} ranks cannot share {cluster.gpus} GPUs")
    if not cluster.use_srun:
        raise BadInput("cluster.use_srun must be true: srun starts the ranks, and passes on the signal to checkpoint")
    for trial in plan.trials if cluster.ranks > 1 else []:
        recipe = plan.recipe(trial)
        batch = min(recipe.batch_size, plan.suite(trial).train.images)
        if batch // recipe.passes(batch) < cluster.ranks:
            key = "train.micro_batch is of" if recipe.passes(batch) > 1 else "train.batch_size is"
            raise BadInput(f"{key} the global batch, and must give each of the {cluster.ranks} ranks an image")


def check_options(config: SweepConfig, estimators: list[EstimatorInfo]) -> None:
    if unused := config.options.keys() - {*BUILT_IN, *(options_key(info.reference) for info in estimators)}:
        raise BadInput(f"options.{unused.pop()}: no estimator has that name or class")


def check_plan(plan: Plan) -> None:
    check_options(plan.config, plan.estimators)
    list(figures_in(plan.config.published))
    names = {target.plain_name for suite in plan.suites for target in suite.targets}
    if (development := set(plan.config.development)) and not development < names:
        raise BadInput(f"development must name some but not all of the targets: {', '.join(sorted(names))}")
    possible = [suite.can_estimate(target) for suite in plan.suites for target in suite.targets]
    if plan.estimators and possible and not any(possible):
        raise BadInput("estimators need a validation set: raise data.validation, or set estimators=[]")
    for suite in plan.suites:
        if plan.estimators and suite.validation and not all(map(suite.can_estimate, suite.targets)):
            raise BadInput("estimators need validation images of a masked target's classes: raise data.validation")
    _check_search(plan)
    for trial in plan.trials:
        recipe, suite = plan.recipe(trial), plan.suite(trial)
        if recipe.shift >= suite.size:
            raise BadInput(f"train.shift must be less than data.size ({suite.size}), not {recipe.shift}")
        if recipe.crop_original and not recipe.crop_area:
            raise BadInput("train.crop_original needs a crop: set train.crop_area, or train.crop_original=false")
        if (recipe.colour_jitter or recipe.grey_chance) and suite.channels != 3:
            raise BadInput("train.colour_jitter and train.grey_chance need data.channels=3")


def _check_search(plan: Plan) -> None:
    if plan.config.search.asha.metric == "validation_accuracy" and not any(suite.validation for suite in plan.suites):
        raise BadInput("search.asha.metric=validation_accuracy needs a validation set: raise data.validation")
    if plan.config.search.final and not plan.config.store.weights:
        raise BadInput("search.final needs the weights of the picked trials: set store.weights=true")
