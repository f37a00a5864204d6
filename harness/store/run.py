"""Where things are in a run folder. Every path is relative to it, so the folder can be moved."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.spec.plan import Plan, Trial
from oodcast.harness.spec.settings import ClusterConfig, StoreConfig
from oodcast.harness.store import format1
from oodcast.harness.store.files import FORMAT, check_format, read_json, write_json
from oodcast.harness.store.written import WrittenFiles

OURS = (
    *("trials", "launches", "code", "cache", "labels", "asha", "pilot", "tables", "figures"),
    *("results.h5", "analysis.h5", "report.html"),
)
HASH = "[0-9a-f]{16}"
SCORES_FILE = re.compile(rf"scores-{HASH}\.h5")


def save_plan(path: Path, plan: Plan) -> None:
    write_json(path, {"format": FORMAT, "plan": plan})


def read_plan_file(path: Path) -> dict[str, Any]:
    with as_bad_input(f"{path} is not a plan of oodcast's"):
        content = read_json(path, dict[str, Any])
        check_format(content["format"], path)
        return content


def plan_of(content: dict[str, Any]) -> Plan:
    return format1.convert(content["plan"]) if content["format"] == 1 else msgspec.convert(content["plan"], Plan)


def load_plan(path: Path) -> Plan:
    with as_bad_input(f"{path} is not a plan of oodcast's"):
        return plan_of(read_plan_file(path))


@dataclass(frozen=True)
class TrialFolder:
    path: Path

    @property
    def training(self) -> Path:
        return self.path / "train.h5"

    @property
    def weights(self) -> Path:
        return self.path / "weights.pt"

    @property
    def resume(self) -> Path:
        return self.path / "resume.pt"

    def journal(self, share: int | None = None) -> Path:
        """Each job that scores a share of the trial has its own."""
        return self.path / ("scoring.journal" if share is None else f"scoring-{share}.journal")

    def all_journals(self) -> list[Path]:
        return sorted(self.path.glob("scoring*.journal"))

    def pruned(self, search: str) -> Path:
        return self.path / f"pruned-{search}.h5"

    def scores(self, request: str) -> Path:
        return self.path / f"scores-{request}.h5"

    def all_scores(self) -> list[Path]:
        return sorted(file for file in self.path.glob("scores-*") if SCORES_FILE.fullmatch(file.name))


@dataclass(frozen=True)
class Run:
    path: Path

    @property
    def plan_file(self) -> Path:
        return self.path / "plan.json"

    @property
    def results(self) -> Path:
        return self.path / "results.h5"

    @property
    def analysis(self) -> Path:
        return self.path / "analysis.h5"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def trial(self, trial: Trial | str) -> TrialFolder:
        return TrialFolder(self.path / "trials" / (trial if isinstance(trial, str) else trial.id))

    def cache(self, store: StoreConfig) -> Path:
        return Path(store.cache) if store.cache else self.path / "cache"

    def labels(self, fingerprint: str) -> Path:
        return self.path / "labels" / f"{fingerprint}.h5"

    def plan(self) -> Plan:
        """The plan of the latest `oodcast run`."""
        self.check_is_run()
        return load_plan(self.plan_file)

    @property
    def holds_results_alone(self) -> bool:
        """As an unpacked export does."""
        return self.results.exists() and not self.plan_file.exists()

    def check_is_run(self) -> None:
        if not self.plan_file.is_file():
            raise BadInput(f"{self.path} is not a run folder: it has no plan.json")

    def check_links(self) -> None:
        """A folder that `score --out` made links to the files of the original run."""
        if broken := next((link for link in self.path.glob("labels/*.h5") if not link.exists()), None):
            raise BadInput(
                f"{self.path} links to the run {broken.readlink().parents[1]}, which has moved or gone. "
                f"To mend the links, repeat `oodcast score` on its new place, with --out {self.path}"
            )

    def cluster(self) -> ClusterConfig:
        """The settings with which the sweep was last run, which later scoring takes over."""
        if (file := self.path / "launches" / "cluster.json").exists():
            return read_json(file, ClusterConfig)
        config = read_plan_file(self.plan_file)["plan"]["config"]  # Format 1 kept them here.
        return msgspec.convert(config.get("cluster", {}), ClusterConfig)

    def save(self, plan: Plan, cluster: ClusterConfig) -> None:
        if not self.plan_file.exists():
            WrittenFiles(self.path).note([])  # Only a run of format 1 has no such record.
        save_plan(self.plan_file, plan)
        write_json(self.path / "launches" / "cluster.json", cluster)

    def check_usable(self) -> None:
        """Refuse a folder in which a run would write over someone's own files."""
        if self.path.exists() and not self.path.is_dir():
            raise BadInput(f"--out: {self.path} is not a folder")
        # Another terminal writes the plan before any of these, so look for it last.
        taken = [name for name in OURS if (self.path / name).exists()]
        if self.plan_file.exists():
            self.plan()
        elif taken:
            raise BadInput(f"--out: {self.path} is not a run folder, and a run would write over its {taken[0]}")

    def is_done(self, plan: Plan, trial: Trial) -> bool:
        # The paths are plain strings, since `status` asks this of every trial and pathlib is slower than the disk.
        folder = f"{self.path}/trials/{trial.id}"
        if os.access(f"{folder}/train.h5", os.F_OK):
            return os.access(f"{folder}/scores-{plan.request(trial)}.h5", os.F_OK)
        return bool(plan.search) and self.trial(trial).pruned(plan.search).exists()
