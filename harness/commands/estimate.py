"""`oodcast estimate`."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from typing import Any

from oodcast.harness.api.estimate.arrays import holds_outputs, inputs_of_files
from oodcast.harness.api.estimate.images import inputs_of_images
from oodcast.harness.api.estimate.single import chosen_estimators, run_estimators
from oodcast.harness.errors import BadInput


def _headline(name: str, found: dict[str, Any]) -> list[str]:
    point = f"Estimated accuracy: {found['accuracy']:.1%} ({name})"
    if "low" not in found:
        return [f"{point}.", "It assumes the source's balance of classes, and can be off by tens of points."]
    interval = f"{found['low']:.1%} to {found['high']:.1%}"
    if "doubt" in found:
        return [
            f"This target cannot be judged well: {found['doubt']}.",
            f"The accuracy may be anything from {interval} ({name}).",
        ]
    return [f"{point}, with a 90% interval of {interval}."]


def main(arguments: Namespace) -> int:
    with redirect_stdout(sys.stderr):  # A user's own code may print, and standard output may be JSON.
        chosen = chosen_estimators(arguments.estimator, arguments.backbone)
        kinds = {holds_outputs(each) for each in (arguments.source, arguments.target, arguments.train) if each}
        has_model = bool(arguments.model or arguments.checkpoint)
        if kinds != {not has_model}:
            raise BadInput("give images with --model, or .npz files of logits without it, for all the sets alike")
        if has_model:
            inputs = inputs_of_images(arguments)
        else:
            inputs = inputs_of_files(arguments.source, arguments.target, arguments.train)
        answer = run_estimators(inputs, chosen, asked=arguments.estimator, meta_sets=arguments.meta_sets)
    if arguments.json:
        print(json.dumps(answer))
        return 0
    best, estimates = answer["recommended"], answer["estimates"]
    accuracy = (
        (inputs.model.given["source"].logits.argmax(1) == inputs.model.sets.labels(inputs.source)).double().mean()
    )
    print(*_headline(best, estimates[best]), f"On the source it is {accuracy:.1%}.\n", sep="\n")
    print(*(f"{name:18}{each['accuracy']:7.1%}" for name, each in estimates.items()), sep="\n")
    for reason in dict.fromkeys(answer["skipped"].values()):
        print(f"\nSkipped, as {reason}: {', '.join(name for name, why in answer['skipped'].items() if why == reason)}")
    return 0
