"""Adding to a trained trial the evaluations and estimates that it lacks, as one new file."""

import json
import time
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oodcast.estimators import Outputs, Source
from oodcast.harness.plan.model import EstimatorInfo, SetInfo, Trial, estimate_key, fit_key
from oodcast.harness.score.forward import metrics
from oodcast.harness.score.methods import build_method
from oodcast.harness.score.panel import Calibration, Entrant, calibrate
from oodcast.harness.score.stored import Stored
from oodcast.harness.score.subject import Subject
from oodcast.harness.store import hdf5
from oodcast.harness.store.records import Estimate, Evaluation
from oodcast.harness.train.context import Context, peak_memory
from oodcast.models import Classifier


class Scoring:
    def __init__(self, context: Context, trial: Trial, model: Classifier | None) -> None:
        self.context, self.trial = context, trial
        self.plan, self.ranks = context.plan, context.ranks
        self.folder, self.suite = context.run.trial(trial), context.plan.suite(trial)
        self.subject = Subject(context, trial, model)
        self.stored = self.ranks.decide(lambda: Stored.read(self.folder))
        self.started = time.monotonic()
        self.meta_forward_seconds = 0.0
        self.evaluations: list[Evaluation] = []
        self.estimates: dict[str, Estimate] = {}
        self.arrays: dict[str, NDArray[Any]] = {}

    def run(self) -> None:
        entrants: dict[str, Entrant] = {}
        missing = [info for info in self.plan.estimators if any(self._lacks(info, t) for t in self.suite.targets)]
        if validation := self.suite.validation:
            outputs = self._outputs(validation, missing)
            labels = self.context.tensors(validation)[1]
            source = Source(outputs.logits, labels, lambda: outputs.features, lambda: outputs.images, self.subject)
            if any("net" in info.needs for info in missing):
                self.subject.trained()
            for info in missing:
                entrants[info.name] = Entrant(build_method(info.reference, info.options), source, self.trial.seed)
            self._calibrate([info for info in missing if info.regressed], entrants, validation)
        for target in self.suite.targets:
            lacking = [info for info in missing if self._lacks(info, target)]
            found = self._outputs(target, lacking)
            for info in lacking:
                self._estimate(info, entrants[info.name], target, found)

    def write(self) -> None:
        with hdf5.create(self.folder.scores(self.plan.request(self.trial))) as file:
            estimators = [vars(info) for info in self.plan.estimators]
            config = json.dumps({"meta": self.plan.config["meta"], "estimators": estimators})
            file.attrs.update(trial=self.trial.id, config=config, seconds=time.monotonic() - self.started)
            file.attrs.update(meta_forward_seconds=self.meta_forward_seconds, peak_bytes=peak_memory(self.ranks.device))
            file["evaluations"] = hdf5.table_of_rows(Evaluation, self.evaluations)
            file["estimates"] = hdf5.table_of_rows(Estimate, list(self.estimates.values()))
            file.update(self.arrays)

    def _lacks(self, info: EstimatorInfo, target: SetInfo) -> bool:
        key = estimate_key(info, self.suite, target)
        return key not in self.stored.estimates and key not in self.estimates

    def _outputs(self, info: SetInfo, readers: list[EstimatorInfo]) -> Outputs:
        """The model's outputs on a set, which is evaluated when it is first met."""
        images, labels = self.context.tensors(info)
        name = f"logits/{info.fingerprint}"
        logits = self.arrays[name] if name in self.arrays else self.ranks.decide(lambda: self.stored.array(name))
        outputs = self.subject.outputs(lambda: images, _tensor(logits), _need_features(readers), self.ranks)
        if logits is None:
            self.arrays[name] = outputs.logits.numpy()
            self.evaluations.append(
                Evaluation(info.fingerprint, info.name, info.images, *metrics(outputs.logits, labels))
            )
        return outputs

    def _calibrate(self, scores: list[EstimatorInfo], entrants: dict[str, Entrant], validation: SetInfo) -> None:
        wanted = []
        for info in scores:
            entrant = entrants[info.name]
            sizes = {self.plan.subset_size(self.suite, t) for t in self.suite.targets if self._lacks(info, t)}
            for size in sorted(sizes):
                if known := self.ranks.decide(lambda: self._earlier_calibration(info, size)):  # noqa: B023
                    entrant.calibrations[size] = known
                else:
                    wanted.append((info, size))
        if wanted:
            self._run_meta_sets(
                [(entrants[info.name], size) for info, size in wanted], [i for i, _ in wanted], validation
            )

    def _run_meta_sets(
        self, wanted: list[tuple[Entrant, int]], readers: list[EstimatorInfo], validation: SetInfo
    ) -> None:
        from oodcast.datasets.meta import MetaSets  # torchvision is slow to import

        meta, name = self.plan.meta, f"meta_logits/{self.suite.meta_fingerprint}"
        base = self.context.read_set(validation.fingerprint)
        sets = MetaSets(validation=base, kind=meta.kind, size=self.plan.subset_size(self.suite), seed=meta.seed)
        known = self.ranks.decide(lambda: self.stored.array(name))
        keep = known is None and self.plan.meta_logits_bytes(self.suite) > 0
        fresh: dict[int, NDArray[Any]] = {}

        def meta_set(index: int) -> tuple[Outputs, Tensor]:
            began = time.monotonic()
            outputs = self.subject.outputs(
                lambda: self.context.meta_images(self.suite, index, sets.images),
                None if known is None else _tensor(known[index]),
                _need_features(readers),
                self.ranks.alone(),
            )
            self.meta_forward_seconds += time.monotonic() - began
            fresh.update({index: outputs.logits.numpy()} if keep else {})
            return outputs, sets.labels(index)

        calibrate(wanted, meta.sets, meta_set, self.ranks)
        logits = {index: each for share in self.ranks.gather(fresh) for index, each in share.items()}
        if len(logits) == meta.sets:
            self.arrays[name] = np.stack([logits[index] for index in range(meta.sets)])

    def _earlier_calibration(self, info: EstimatorInfo, size: int) -> Calibration | None:
        """A new target of a size that was met before needs no pass over the meta-sets."""
        for row in self.stored.estimates.values():
            if (row.fit, row.subset_size, row.error) == (fit_key(info, self.suite), size, ""):
                scores, accuracies = (self.stored.require(f"{row.group}/{part}") for part in ("meta", "meta_accuracy"))
                return Calibration(scores.tolist(), accuracies.tolist(), row.fit_seconds)
        return None

    def _estimate(self, info: EstimatorInfo, entrant: Entrant, target: SetInfo, outputs: Outputs) -> None:
        size = self.plan.subset_size(self.suite, target) if info.regressed else target.images
        found = entrant.predict(outputs, size, self.ranks)
        key, fit = estimate_key(info, self.suite, target), fit_key(info, self.suite)
        row = Estimate(
            key,
            fit,
            info.name,
            target.name,
            size,
            found.accuracy,
            found.r2,
            found.seconds,
            found.fit_seconds,
            found.error,
        )
        self.estimates[key] = row
        self.arrays |= {f"{row.group}/{part}": array for part, array in found.arrays.items()}


def _need_features(readers: list[EstimatorInfo]) -> bool:
    return any("features" in info.needs for info in readers)


def _tensor(array: NDArray[Any] | None) -> Tensor | None:
    return None if array is None else torch.from_numpy(array)
