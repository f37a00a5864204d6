"""`oodcast estimate`."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout

from oodcast.harness.api.estimate.entry import estimate


def main(arguments: Namespace) -> int:
    options = dict(vars(arguments))
    as_json = options.pop("json")
    with redirect_stdout(sys.stderr):  # A user's own code may print, and standard output may be JSON.
        answer = estimate(**options)
    print(json.dumps(answer) if as_json else answer)
    return 0
