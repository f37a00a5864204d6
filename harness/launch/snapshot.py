"""The copy of the code that jobs run, so that editing a checkout while they wait changes no result."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

from oodcast.harness.code import (
    PACKAGE,
    digest,
    is_user_code,
    package_files,
    source,
    split_reference,
    user_files,
)
from oodcast.harness.spec.plan import Plan
from oodcast.harness.store.files import draft_of
from oodcast.harness.store.run import Run

ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**29)}
"""glibc would hand every large tensor back to the kernel, and fault its pages in again at the next step."""


def _copy_of(reference: str) -> Path:
    """Where a user's file is in a snapshot. Files of one folder stay together, so their imports hold."""
    file, _ = split_reference(reference)
    return Path("user", digest(str(file.parent)), file.name)


def read_code(plan: Plan) -> dict[Path, bytes]:
    """oodcast and the user's own files, by their place in a snapshot."""
    places = {"oodcast" / file.relative_to(PACKAGE): file for file in package_files()}
    references = [setup.model.name for setup in plan.setups] + [
        info.reference for info in plan.estimators if info.runnable
    ]
    for reference in filter(is_user_code, references):
        file, _ = split_reference(reference)
        places |= {_copy_of(reference).parent / each.relative_to(file.parent): each for each in user_files(file)}
    return {place: source(file) for place, file in sorted(places.items())}


def take_snapshot(run: Run, code: dict[Path, bytes]) -> Path:
    """Launches of unchanged code share one copy."""
    contents = [(str(place), hashlib.sha256(content).hexdigest()) for place, content in code.items()]
    snapshot = run.path / "code" / digest(contents)
    if not snapshot.exists():
        draft = draft_of(snapshot)
        try:
            for place, content in code.items():
                (draft / place).parent.mkdir(parents=True, exist_ok=True)
                (draft / place).write_bytes(content)
            draft.rename(snapshot)
        except OSError:
            shutil.rmtree(draft, ignore_errors=True)
            if not snapshot.exists():
                raise
    return snapshot


def job_environment(snapshot: Path, inherited: str) -> dict[str, str]:
    """Imports find the snapshot first, and never the folder that the job happens to start in."""
    return {
        "PYTHONPATH": ":".join(filter(None, [str(snapshot), inherited])),
        "PYTHONSAFEPATH": "1",
        **ALLOCATOR,
        "HF_HUB_OFFLINE": "1",  # Weights were fetched when the plan was made.
    }


def from_snapshot(plan: Plan, snapshot: Path) -> Plan:
    """The plan with every `FILE.py:NAME` pointing into the snapshot."""

    def moved(reference: str) -> str:
        return (
            f"{snapshot / _copy_of(reference)}:{split_reference(reference)[1]}"
            if is_user_code(reference)
            else reference
        )

    return replace(
        plan,
        setups=[replace(setup, model=replace(setup.model, name=moved(setup.model.name))) for setup in plan.setups],
        estimators=[replace(info, reference=moved(info.reference)) for info in plan.estimators],
    )
