"""`--fail-below`: whether a scheduled job may go on."""

from typing import Any

PASSED, TOO_LOW, CANNOT_JUDGE = "passed", "too low", "cannot judge"
EXIT_STATUS = {TOO_LOW: 3, CANNOT_JUDGE: 4, PASSED: 0}
"""With several answers, the first of these that any of them has."""


def decision(estimate: dict[str, Any], least: float) -> str:
    if "doubt" in estimate and estimate["high"] >= least:
        return CANNOT_JUDGE
    if estimate["low"] < least:
        return TOO_LOW
    return PASSED
