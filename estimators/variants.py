"""`NAME+ts` and `NAME+reg`: any estimator after temperature scaling, or through the meta-set regression."""

from collections.abc import Sequence

from oodcast.estimators.base import Estimator, Outputs, Score, Source


class _Wrapper:
    suffix: str

    def __init__(self, inner: Estimator | Score) -> None:
        self.inner, self.name = inner, inner.name + self.suffix
        self.needs, self.reduced, self.extra = inner.needs, inner.reduced, inner.extra
        self.assumes_class_balance = inner.assumes_class_balance
        self.allows_for_class_balance = inner.allows_for_class_balance and self.suffix == "+ts"
        self.citation, self.developed_on_test = inner.citation, inner.developed_on_test

    def prepare(self) -> None:
        self.inner.prepare()


class _Scaled(_Wrapper):
    suffix = "+ts"

    def fit(self, source: Source) -> None:
        self.temperature = source.temperature
        self.inner.fit(self.scaled(source))

    def scaled[Scalable: (Outputs, Source)](self, outputs: Scalable) -> Scalable:
        return outputs.with_logits(outputs.logits / self.temperature)


class ScaledEstimator(_Scaled, Estimator):
    inner: Estimator

    def predict(self, target: Outputs) -> float:
        return self.inner.predict(self.scaled(target))


class ScaledScore(_Scaled, Score):
    inner: Score

    def __init__(self, inner: Score) -> None:
        super().__init__(inner)
        self.columns, self.meta_sets = inner.columns, inner.meta_sets

    def score(self, subset: Outputs) -> Sequence[float]:
        return self.inner.score(self.scaled(subset))


class Regressed(_Wrapper, Score):
    inner: Estimator
    suffix = "+reg"

    def fit(self, source: Source) -> None:
        self.inner.fit(source)

    def score(self, subset: Outputs) -> list[float]:
        return [self.inner.predict(subset)]
