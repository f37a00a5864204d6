"""A user's own estimators."""

from oodcast.estimators import Estimator, Score


class MeanConfidence(Estimator):
    name = "mean_confidence"

    def predict(self, target):
        return target.logits.softmax(1).amax(1).mean().item()


class FeatureLength(Score):
    """It reads features without declaring them."""

    def score(self, subset):
        return [subset.features.norm(dim=1).mean().item()]


class Vandal(Estimator):
    name = "=vandal</script><b>"

    def predict(self, target):
        target.logits.zero_()
        if len(target) == 1000:
            raise ArithmeticError("cannot count to 1000")
        return 1.2
