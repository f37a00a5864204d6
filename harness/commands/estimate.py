"""`oodcast estimate`."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout

from oodcast.harness.api.estimate.decision import EXIT_STATUS, PASSED
from oodcast.harness.api.estimate.entry import estimate
from oodcast.harness.errors import as_bad_input
from oodcast.harness.spec.text import read_yaml


def main(arguments: Namespace) -> int:
    options = dict(vars(arguments))
    as_json = options.pop("json")
    options["model_options"] = {}
    for text in options.pop("model_option"):
        with as_bad_input(f"--model-option {text} must be KEY=VALUE"):
            key, value = text.split("=", 1)
            options["model_options"][key] = read_yaml(value)
    with redirect_stdout(sys.stderr):  # A user's own code may print, and standard output may be JSON.
        answer = estimate(**options)
    print(json.dumps(answer) if as_json else answer)
    decisions = {each.get("decision", PASSED) for each in answer.get("answers", [answer])}
    return next(status for name, status in EXIT_STATUS.items() if name in decisions)
