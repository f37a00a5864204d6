"""From estimators' names to versioned descriptions."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oodcast.estimators import Score
from oodcast.harness.code import code_version, digest, is_user_code, package_version, user_version
from oodcast.harness.errors import BadInput, blame
from oodcast.harness.plan.model import EstimatorInfo
from oodcast.harness.plan.paths import absolute_code
from oodcast.harness.score.methods import build_method

NEEDS = {"logits", "features", "net"}


def scoring_version() -> str:
    return package_version("estimators/base.py", "estimators/regression.py", "harness/score/*.py")


def describe_estimators(references: Sequence[str], config: dict[str, Any]) -> list[EstimatorInfo]:
    described = [_describe(absolute_code(reference), config) for reference in dict.fromkeys(references)]
    names = [estimator.name for estimator in described]
    if twice := [name for name in names if names.count(name) > 1]:
        raise BadInput(f"estimators: two of them are named {twice[0]!r}")
    return described


def _describe(reference: str, config: dict[str, Any]) -> EstimatorInfo:
    options = dict(config["projnorm"]) if reference == "projnorm" else {}
    with blame("estimators"):
        method = build_method(reference, options)
        if unknown := set(method.needs) - NEEDS:
            raise ValueError(f"{method.name} needs {unknown.pop()!r}, which is none of {', '.join(sorted(NEEDS))}")
        code = user_version(reference) if is_user_code(reference) else _class_version(type(method))
    return EstimatorInfo(
        name=method.name,
        reference=reference,
        options=options,
        version=digest(method.name, code, options, scoring_version()),
        regressed=isinstance(method, Score),
        needs=list(method.needs),
        columns=list(getattr(method, "columns", ())),
        reduced=method.reduced,
    )


def _class_version(kind: type) -> str:
    own = [base for base in kind.__mro__ if base.__module__.startswith("oodcast.")]
    return code_version({Path(inspect.getfile(base)) for base in own})
