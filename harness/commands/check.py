"""`oodcast check`."""

from argparse import Namespace

from oodcast.harness.api.check.entry import check


def main(arguments: Namespace) -> int:
    failed = False
    for finding in check(arguments.overrides, arguments.out, quick=arguments.quick):
        print(f"{finding.verdict:9}{finding.subject}: {finding.detail}", flush=True)
        if finding.verdict == "FAILED":
            failed = True
    return int(failed)
