"""`score_model`: the one path from a model to its estimates, for sweeps and for `estimate` alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from oodcast.estimators import Outputs, Source
from oodcast.estimators.registry import AnyEstimator
from oodcast.estimators.regression import subset_slices
from oodcast.harness.score.balance import BalanceShift
from oodcast.harness.score.fitted import Calibration, FittedEstimator, Prediction, regress
from oodcast.harness.score.meta import Wanted, earlier_calibration, run_meta_sets
from oodcast.harness.score.methods import Outcome, build_method
from oodcast.harness.score.model import Known, ModelUnderTest
from oodcast.harness.score.progress import SCRATCH, Progress, features_to_keep
from oodcast.harness.spec.ids import estimate_key, fit_key
from oodcast.harness.spec.plan import WHOLE, ClassSubset, EstimatorInfo, SetInfo, Share
from oodcast.harness.spec.settings import MetaConfig
from oodcast.harness.store.cache import Cache
from oodcast.harness.store.journal import Entry
from oodcast.harness.store.records import Estimate, Interval


@dataclass(frozen=True, kw_only=True)
class ScoreRequest:
    source: ClassSubset
    targets: list[SetInfo]
    estimators: list[EstimatorInfo]
    meta: MetaConfig
    seed: int = 0
    keep_meta_logits: bool = False
    keep_features: bool = False
    keep_meta_images: bool = False
    share: Share = WHOLE
    build: Callable[[EstimatorInfo], AnyEstimator] = lambda info: build_method(info.reference, info.options)


def score_model(
    model: ModelUnderTest, request: ScoreRequest, cache: Cache, progress: Progress | None = None
) -> Progress:
    """Add to `progress` the logits of each set and the estimates that it lacks. No target's labels are read."""
    progress = progress or Progress(model.ranks)
    _Scoring(replace(model, cache=cache, seed=request.seed, mask=request.source.mask), request, progress).run()
    return progress


class _Scoring:
    def __init__(self, model: ModelUnderTest, request: ScoreRequest, progress: Progress) -> None:
        self.model, self.request, self.progress = model, request, progress
        self.fitted: dict[str, FittedEstimator] = {}
        self.calibrations: dict[tuple[str, int], Calibration] = {}
        """By estimator and subset size."""
        self.latest: dict[str, Outputs] = {}
        """The outputs on the last whole set, by its fingerprint. A target's scenarios come straight after it."""

    def run(self) -> None:
        request, validation = self.request, self.request.source.validation
        own = filter(request.share.takes, request.estimators)
        left = [info for info in own if self._targets_left(info) and self._can_serve(info)]
        if validation and (outputs := self._outputs(validation, left)):
            labels = self.model.sets.labels(validation)
            source = Source(outputs.logits, labels, lambda: outputs.features, lambda: outputs.images, self.model)
            self.fitted = {info.name: FittedEstimator(request.build(info), source, request.seed) for info in left}
            self._calibrate([info for info in left if info.regressed])
        for target in request.targets:
            lacking = [info for info in left if self._lacks(info, target)]
            if (on_target := self._outputs(target, lacking)) and lacking:
                shift = BalanceShift(source.logits, on_target.logits)
                for info in lacking:
                    if request.share.index is None:
                        self._estimate(info, target, on_target, shift)
                    else:
                        self._score_subsets(info, target, on_target)

    def _lacks(self, info: EstimatorInfo, target: SetInfo) -> bool:
        wanted = info.runnable and info.covers(target) and self.request.source.validation is not None
        return wanted and not self.progress.has(estimate_key(info, self.request.source, target))

    def _targets_left(self, info: EstimatorInfo) -> list[SetInfo]:
        return [target for target in self.request.targets if self._lacks(info, target)]

    def _can_serve(self, info: EstimatorInfo) -> bool:
        needs = list(info.needs)
        if info.regressed and not self.progress.has(f"meta_logits/{self.request.source.meta_fingerprint}"):
            needs.append("net")
        if reason := self.model.lacks(needs):
            self.progress.postponed[info.name] = reason
        return not reason

    def _outputs(self, info: SetInfo, readers: list[EstimatorInfo]) -> Outputs | None:
        """None if the set's logits are known and no estimator reads them."""
        name = f"logits/{info.fingerprint}"
        if self.progress.has(name) and not readers:
            return None
        outputs = self._drawn(info, readers) if info.drawn_from else self._whole(info, readers)
        if not self.progress.has(name):
            self.progress.add(Entry(arrays={name: outputs.logits.numpy()}))
        return outputs

    def _whole(self, info: SetInfo, readers: list[EstimatorInfo]) -> Outputs:
        name, wanted = f"features/{info.fingerprint}", _need_features(readers)
        logits = self.progress.array(f"logits/{info.fingerprint}")
        known = Known.of(logits, self.progress.array(name) if wanted else None)
        outputs = self.model.outputs(info, known, features=wanted)
        if self.request.keep_features and (logits is None or wanted) and not self.progress.has(name):
            self.progress.add(Entry(arrays=features_to_keep(name, outputs)))
        self.latest = {info.fingerprint: outputs}
        return outputs

    def _drawn(self, info: SetInfo, readers: list[EstimatorInfo]) -> Outputs:
        target = next(each for each in self.request.targets if each.fingerprint == info.drawn_from)
        whole, rows = self.latest.get(target.fingerprint) or self._whole(target, readers), torch.tensor(info.rows)
        return Outputs(whole.logits[rows], lambda: whole.features[rows], lambda: self.model.sets.images(info))

    def _calibrate(self, scores: list[EstimatorInfo]) -> None:
        source, meta = self.request.source, self.request.meta
        wanted: dict[tuple[str, int], Wanted] = {}
        for info in scores:
            estimator, fit = self.fitted[info.name], fit_key(info, source)
            count = min(meta.sets, getattr(estimator.method, "meta_sets", None) or meta.sets)
            for size in sorted({source.meta_size(meta, target) for target in self._targets_left(info)}):
                if known := earlier_calibration(self.progress, fit, size):
                    self.calibrations[info.name, size] = known
                else:
                    wanted[info.name, size] = Wanted(estimator, fit, size, count)
        if wanted:
            features = _need_features([info for info in scores if info.name in dict(wanted.keys())])
            run_meta_sets(
                self.model,
                source,
                meta,
                [*wanted.values()],
                self.progress,
                features=features,
                keep_logits=self.request.keep_meta_logits,
                keep_features=self.request.keep_features,
                keep_images=self.request.keep_meta_images,
                share=self.request.share,
            )
            if self.request.share.index is None:
                self.calibrations |= {key: each.calibration(self.progress) for key, each in wanted.items()}

    def _score_subsets(self, info: EstimatorInfo, target: SetInfo, outputs: Outputs) -> list[Outcome]:
        """This job's share of the target's subsets, up to the first failure. A costly score is saved as it goes."""
        source, ranks, estimator = self.request.source, self.model.ranks, self.fitted[info.name]
        subsets = subset_slices(len(outputs), source.meta_size(self.request.meta, target))
        prefix, outcomes = f"{SCRATCH}{estimate_key(info, source, target)}/", list[Outcome]()

        def visit(index: int) -> Outcome:
            if (saved := self.progress.arrays.get(f"{prefix}{index}")) is not None:
                return Outcome(saved[1:].tolist(), float(saved[0]), "")
            return estimator.call(outputs, subsets[index], "on the target")

        dealt = self.request.targets.index(target) * len(subsets)
        for indices in ranks.rounds(self.request.share.of(range(len(subsets)), dealt)):
            for index, outcome in zip(indices, ranks.map(visit, indices), strict=True):
                outcomes.append(outcome)
                if outcome.error:
                    return outcomes
                if info.costly and not self.progress.has(name := f"{prefix}{index}"):
                    self.progress.add(Entry(arrays={name: np.array([outcome.seconds, *outcome.values])}))
        return outcomes

    def _regress(self, info: EstimatorInfo, target: SetInfo, outputs: Outputs, known: Calibration) -> Prediction:
        if known.failure:
            return Prediction(known.failure._replace(seconds=0.0))
        outcomes = self._score_subsets(info, target, outputs)
        seconds = sum(outcome.seconds for outcome in outcomes)
        if outcomes[-1].error:
            return Prediction(outcomes[-1]._replace(seconds=seconds))
        return regress([outcome.values for outcome in outcomes], seconds, known)

    def _estimate(self, info: EstimatorInfo, target: SetInfo, outputs: Outputs, shift: BalanceShift) -> None:
        source, estimator = self.request.source, self.fitted[info.name]
        if info.regressed:
            size = source.meta_size(self.request.meta, target)
            calibration = self.calibrations[info.name, size]
            outcome, r2, arrays, meta_error = self._regress(info, target, outputs, calibration)
        else:
            size, calibration = target.images, Calibration()
            outcome, r2, arrays, meta_error = estimator.predict(outputs, self.model.ranks)
        if outcome.passing:
            self.progress.postponed[info.name] = outcome.error
            return
        row = Estimate(
            key=estimate_key(info, source, target),
            fit=fit_key(info, source),
            estimator=info.name,
            target=target.name,
            subset_size=size,
            predicted=outcome.values[0] if outcome.values else math.nan,
            r2=r2,
            seconds=outcome.seconds,
            fit_seconds=calibration.seconds + (estimator.fit.seconds if estimator.fit else 0.0),
            error=outcome.error,
            meta_error=meta_error,
        )
        low, high, own = outcome.bounds or (math.nan, math.nan, "")
        method, visible = estimator.method, ""
        if not method.allows_for_class_balance:
            visible = shift.doubt(assumes_balance=method.assumes_class_balance, has_interval=bool(outcome.bounds))
        doubt = "" if outcome.error else "; ".join(filter(None, (own, visible)))
        intervals = [Interval(row.key, low, high, doubt)] if outcome.bounds or doubt else []
        self.progress.add(
            Entry([row], intervals, {f"{row.group}/{part}": each for part, each in (arrays or {}).items()})
        )


def _need_features(readers: list[EstimatorInfo]) -> bool:
    return any("features" in info.needs for info in readers)
