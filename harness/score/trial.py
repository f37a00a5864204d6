"""Adding to a trained trial the evaluations and estimates that it lacks, as one new file."""

import json
import time
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oodcast.datasets.meta import MetaSets
from oodcast.estimators import Outputs, Source
from oodcast.harness.plan.model import EstimatorInfo, SetInfo, Trial, View, estimate_key, fit_key
from oodcast.harness.score.forward import UNKNOWN, metrics
from oodcast.harness.score.methods import build_method
from oodcast.harness.score.panel import Calibration, Entrant, calibrate
from oodcast.harness.score.stored import Stored
from oodcast.harness.score.subject import Subject, load_trained, model_outputs
from oodcast.harness.store import hdf5
from oodcast.harness.store.records import Estimate, Evaluation, Interval
from oodcast.harness.train.context import Context, peak_memory
from oodcast.models import Classifier


class Scoring:
    def __init__(self, context: Context, trial: Trial, model: Classifier | None) -> None:
        self.context, self.trial = context, trial
        self.plan, self.ranks = context.plan, context.ranks
        self.folder, self.suite = context.run.trial(trial), context.plan.suite(trial)
        # The weights are read only if something needs more than the stored logits.
        self.model = cache(lambda: model or load_trained(context, trial))
        self.stored = self.ranks.decide(lambda: Stored.read(self.folder))
        self.started = time.monotonic()
        self.meta_forward_seconds = 0.0
        self.evaluations: list[Evaluation] = []
        self.estimates: dict[str, Estimate] = {}
        self.intervals: list[Interval] = []
        self.arrays: dict[str, NDArray[Any]] = {}

    def run(self) -> None:
        for index, view in enumerate(self.suite.views):
            subject = Subject(self.context, self.trial, self.model, view.mask)
            targets = [target for target in self.suite.targets if target.view == index]
            missing = [info for info in self.plan.estimators if any(self._lacks(info, each) for each in targets)]
            entrants = {}
            if view.validation:
                entrants = self._fit(missing, subject, view.validation)
                self._calibrate(missing, entrants, subject, view, targets)
            for target in targets:
                lacking = [info for info in missing if self._lacks(info, target)]
                outputs = self._outputs(subject, target, lacking)
                for info in lacking:
                    self._estimate(info, entrants[info.name], target, outputs)

    def write(self) -> None:
        with hdf5.create(self.folder.scores(self.plan.request(self.trial))) as file:
            estimators = [vars(info) for info in self.plan.estimators]
            config = json.dumps({"meta": self.plan.config["meta"], "estimators": estimators})
            file.attrs.update(trial=self.trial.id, config=config, seconds=time.monotonic() - self.started)
            file.attrs.update(meta_forward_seconds=self.meta_forward_seconds, peak_bytes=peak_memory(self.ranks.device))
            file["evaluations"] = hdf5.table_of_rows(Evaluation, self.evaluations)
            file["estimates"] = hdf5.table_of_rows(Estimate, list(self.estimates.values()))
            if self.intervals:
                file["intervals"] = hdf5.table_of_rows(Interval, self.intervals)
            file.update(self.arrays)

    def _lacks(self, info: EstimatorInfo, target: SetInfo) -> bool:
        key = estimate_key(info, self.suite, target)
        return info.runnable and info.covers(target) and key not in self.stored.estimates and key not in self.estimates

    def _outputs(self, subject: Subject, info: SetInfo, readers: list[EstimatorInfo]) -> Outputs:
        """The model's outputs on a set, which is evaluated when it is first met."""
        name, images = f"logits/{info.fingerprint}", partial(self.context.images, info)
        known = self.arrays[name] if name in self.arrays else self.ranks.decide(lambda: self.stored.array(name))
        outputs = model_outputs(subject.trained, images, _tensor(known), _need_features(readers), self.ranks)
        if known is None:
            self.arrays[name] = outputs.logits.numpy()
            found = metrics(outputs.logits, self.context.labels(info)) if info.labelled else UNKNOWN
            self.evaluations.append(Evaluation(info.fingerprint, info.name, info.images, *found))
        return outputs

    def _fit(self, estimators: list[EstimatorInfo], subject: Subject, validation: SetInfo) -> dict[str, Entrant]:
        outputs, labels = self._outputs(subject, validation, estimators), self.context.labels(validation)
        source = Source(outputs.logits, labels, lambda: outputs.features, lambda: outputs.images, subject)
        return {
            info.name: Entrant(build_method(info.reference, info.options), source, self.trial.seed)
            for info in estimators
        }

    def _calibrate(
        self,
        estimators: list[EstimatorInfo],
        entrants: dict[str, Entrant],
        subject: Subject,
        view: View,
        targets: list[SetInfo],
    ) -> None:
        wanted = []
        for info in (info for info in estimators if info.regressed):
            for size in sorted({self.plan.subset_size(view, each) for each in targets if self._lacks(info, each)}):
                if known := self.ranks.decide(partial(self._earlier_calibration, fit_key(info, view), size)):
                    entrants[info.name].calibrations[size] = known
                else:
                    wanted.append((info, size))
        if wanted and view.validation:
            features = _need_features([info for info, _ in wanted])
            self._run_meta_sets(
                [(entrants[info.name], size) for info, size in wanted], features, subject, view, view.validation
            )

    def _run_meta_sets(
        self, wanted: list[tuple[Entrant, int]], features: bool, subject: Subject, view: View, validation: SetInfo
    ) -> None:
        meta, name, context = self.plan.meta, f"meta_logits/{view.meta_fingerprint}", self.context
        sets = MetaSets(kind=meta.kind, count=validation.images, size=self.plan.subset_size(view), seed=meta.seed)
        known = self.ranks.decide(lambda: self.stored.array(name))
        keep = known is None and self.plan.meta_logits_bytes(self.suite, view) > 0
        base = cache(lambda: context.images(validation)[:])
        fresh: dict[int, NDArray[Any]] = {}

        def meta_set(index: int) -> tuple[Outputs, Tensor]:
            began, logits = time.monotonic(), None if known is None else _tensor(known[index])
            images = partial(context.meta_images, view, index, lambda: sets.images(index, base()))
            outputs = model_outputs(subject.trained, images, logits, features, self.ranks.alone())
            self.meta_forward_seconds += time.monotonic() - began
            fresh.update({index: outputs.logits.numpy()} if keep else {})
            return outputs, context.labels(validation)[sets.rows(index)]

        calibrate(wanted, meta.sets, meta_set, self.ranks)
        logits = {index: each for share in self.ranks.gather(fresh) for index, each in share.items()}
        if len(logits) == meta.sets:
            self.arrays[name] = np.stack([logits[index] for index in range(meta.sets)])

    def _earlier_calibration(self, fit: str, size: int) -> Calibration | None:
        """A new target of a size that was met before needs no pass over the meta-sets."""
        for row in self.stored.estimates.values():
            if (row.fit, row.subset_size, row.error) == (fit, size, ""):
                scores, accuracies = (self.stored.require(f"{row.group}/{part}") for part in ("meta", "meta_accuracy"))
                return Calibration(scores.tolist(), accuracies.tolist(), row.fit_seconds)
        return None

    def _estimate(self, info: EstimatorInfo, entrant: Entrant, target: SetInfo, outputs: Outputs) -> None:
        view = self.suite.views[target.view]
        size = self.plan.subset_size(view, target) if info.regressed else target.images
        found = entrant.predict(outputs, size, self.ranks)
        key, fit = estimate_key(info, self.suite, target), fit_key(info, view)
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
        self.intervals += [Interval(key, *found.bounds)] if found.bounds else []
        self.arrays |= {f"{row.group}/{part}": array for part, array in found.arrays.items()}


def _need_features(readers: list[EstimatorInfo]) -> bool:
    return any("features" in info.needs for info in readers)


def _tensor(array: NDArray[Any] | None) -> Tensor | None:
    return None if array is None else torch.from_numpy(array)
