"""Accuracy and the figures of each class, from guesses at each image's class, and corrected by any labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from oodcast.estimators.regression import Array
from oodcast.estimators.sampling import Rows, Sample

LEAST_CHANCE = 1e-6
LABELS_PER_CLASS = 3
"""With fewer, the mean of the recalls stays near its guess, and its interval does not cover."""


class Figure(NamedTuple):
    """Shares from 0 to 1. NaN stands for one that has no meaning, and for the half widths if there are no labels."""

    value: Array
    half_width: Array


@dataclass(frozen=True)
class Guesses:
    predicted: Rows
    """The model's class for each image."""
    probabilities: Array
    """Images x classes, of the true class."""

    @cached_property
    def chances(self) -> Array:
        """That the model is right."""
        return self.probabilities[np.arange(len(self.predicted)), self.predicted]

    def with_accuracy(self, accuracy: float) -> Guesses:
        """The odds of the model's answers are scaled by one factor, so that their mean chance is `accuracy`."""
        rows, others = np.arange(len(self.predicted)), self.probabilities + LEAST_CHANCE**2
        odds = logit(self.chances.clip(LEAST_CHANCE, 1 - LEAST_CHANCE))
        wanted = min(max(accuracy, LEAST_CHANCE), 1 - LEAST_CHANCE)
        chances = expit(odds + brentq(lambda change: expit(odds + change).mean() - wanted, -30, 30))
        others[rows, self.predicted] = 0
        others *= ((1 - chances) / others.sum(1))[:, None]
        others[rows, self.predicted] = chances
        return Guesses(self.predicted, others)


class Figures:
    """`labels` are those of the sample's rows. One past the last class stands for a class that the model lacks."""

    def __init__(self, guesses: Guesses, sample: Sample | None = None, labels: Rows | None = None) -> None:
        self.sample, (self.count, classes) = sample, guesses.probabilities.shape
        rows = np.arange(0) if sample is None else sample.rows
        self.weights = np.zeros(0) if sample is None else sample.weights
        self.predicted = guesses.predicted[rows]
        self.residuals = -guesses.probabilities[rows]
        """Labels x classes of the truth less the guess."""
        self.known_labels = 0 if labels is None else int((labels < classes).sum())
        if labels is not None:
            self.residuals += labels[:, None] == np.arange(classes)
        self.hit_residuals = self.residuals * (self.predicted[:, None] == np.arange(classes))
        self.predicted_shares = np.bincount(guesses.predicted, minlength=classes) / self.count
        self.confusion = np.zeros((classes, classes))
        """Predicted x true, as shares of the set. A few labels may push an entry below 0."""
        np.add.at(self.confusion, guesses.predicted, guesses.probabilities)
        self.confusion /= self.count
        np.add.at(self.confusion, self.predicted, self.weights[:, None] * self.residuals)

    def _figure(self, value: Array, residuals: Array, surprise: float | Array = 1.0) -> Figure:
        if self.sample is None:
            return Figure(value.clip(0, 1), np.full(len(value), np.nan))
        return Figure(value.clip(0, 1), self.sample.half_width(residuals, surprise))

    def accuracy(self) -> Figure:
        return self._figure(np.array([self.confusion.trace()]), self.hit_residuals.sum(1, keepdims=True))

    def shares(self) -> Figure:
        """The class balance."""
        return self._figure(self.confusion.sum(0), self.residuals)

    def precision(self) -> Figure:
        scale = 1 / np.where(self.predicted_shares > 0, self.predicted_shares, np.nan)
        return self._figure(self.confusion.diagonal() * scale, self.hit_residuals * scale, scale)

    @cached_property
    def _recall(self) -> tuple[Array, Array, Array]:
        """With the residuals and the scale of its linear approximation. A class needs half an image to have one."""
        shares = self.confusion.sum(0)
        scale = 1 / np.where(shares * self.count >= 0.5, shares, np.nan)
        recall = (self.confusion.diagonal() * scale).clip(0, 1)
        return recall, (self.hit_residuals - recall * self.residuals) * scale, scale

    def recall(self) -> Figure:
        return self._figure(*self._recall)

    def balanced_accuracy(self) -> Figure:
        recall, residuals, scale = self._recall
        present = ~np.isnan(recall)
        if not present.any() or (self.sample is not None and self.known_labels < LABELS_PER_CLASS * present.sum()):
            return Figure(np.full(1, np.nan), np.full(1, np.nan))
        surprise = np.sqrt(np.square(scale[present]).mean()) / present.sum()
        return self._figure(recall[present].mean(keepdims=True), residuals[:, present].mean(1, keepdims=True), surprise)

    def confusions(self, most: int) -> tuple[Rows, Rows, Figure]:
        """The commonest errors: their true classes, their predicted classes, and their shares of the set."""
        errors = self.confusion - np.diag(self.confusion.diagonal())
        largest = np.argsort(-errors, axis=None, kind="stable")[:most]
        predicted, true = np.unravel_index(largest[errors.flat[largest] * self.count >= 0.5], errors.shape)
        residuals = self.residuals[:, true] * (self.predicted[:, None] == predicted)
        return true, predicted, self._figure(errors[predicted, true], residuals)
