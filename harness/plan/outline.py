"""What a plan will need, in words."""

from collections import Counter

from rich.filesize import decimal

from oodcast.harness.spec.plan import Plan, Suite, Trial

FILE_BYTES = 30_000
"""The tables and scores of a trial, roughly."""


def disk_needed(plan: Plan, trials: list[Trial]) -> tuple[int, int]:
    """Bytes and files, counting a trial's folder as a file."""
    size = 0
    for index, count in Counter(trial.setup for trial in trials).items():
        setup = plan.setups[index]
        suite = plan.suites[setup.suite]
        logits = 4 * len(suite.classes) * sum(info.images for info in suite.evaluated)
        logits += sum(plan.meta_logits_bytes(suite, subset) for subset in suite.class_subsets)
        features = 4 * setup.features * _images_with_features(plan, suite)
        size += count * (FILE_BYTES + logits + features + 4 * setup.parameters * plan.config.store.weights)
    return size, len(trials) * (3 + plan.config.store.weights)


def _images_with_features(plan: Plan, suite: Suite) -> int:
    if not plan.config.store.features:
        return 0
    count, meta = sum(info.images for info in suite.evaluated if not info.drawn_from), plan.config.meta
    if any(estimator.regressed for estimator in plan.estimators):
        count += sum(meta.sets * subset.meta_size(meta) for subset in suite.class_subsets if subset.validation)
    return count


def outline(plan: Plan, left: list[Trial], cache_bytes: int) -> list[str]:
    models = ", ".join(dict.fromkeys(setup.label for setup in plan.setups))
    lines = [f"{plan.name}: {len(plan.trials):,} trials of {models}; {len(left):,} to start"]
    for suite in plan.suites:
        sets = [
            f"{info.name} ({info.images:,}{', partial' * info.partial})" for info in (suite.train, *suite.evaluated)
        ]
        more = f" and {len(sets) - 9} more" if len(sets) > 9 else ""
        role = "trains on" if any(plan.recipe(trial).cycle_steps(1) for trial in plan.trials) else "sets aside"
        lines.append(f"Data: {role} {sets[0]}; evaluates on {', '.join(sets[1:9]) or 'nothing else'}{more}")
    if classes := plan.suites[0].classes:
        lines.append(
            f"Classes: {', '.join(classes[:12])}" + (f" and {len(classes) - 12:,} more" if len(classes) > 12 else "")
        )
    size, files = disk_needed(plan, left)
    lines.append(f"Disk: about {decimal(size)} in {files:,} files, and {decimal(cache_bytes)} of decoded images")
    if meta := sum(plan.meta_images_bytes().values()):
        lines.append(f"Without a GPU, the cache also keeps {decimal(meta)} of meta-sets (store.meta_images_gb)")
    return lines
