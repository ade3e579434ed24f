"""Fitted regressors as plain arrays. They predict in NumPy, and are stored without pickle."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surehand.utils.arrays import Floats, Ints

NEIGHBOURS = 3


@dataclass(frozen=True, eq=False)
class Forest:
    """All trees' nodes in one list. A leaf is its own child."""

    roots: Ints  # (trees,)
    feature: Ints  # (nodes,)
    threshold: Floats  # (nodes,) at a leaf, its value instead
    children: Ints  # (nodes, 2)
    depth: Ints  # (1,) of the deepest tree

    def predict(self, inputs: Floats) -> Floats:
        """(n, features) -> (n,). All trees take each step down together."""
        values, children = inputs.astype(np.float32).ravel(), self.children.ravel()
        starts = np.arange(len(inputs))[:, None] * inputs.shape[1]
        nodes = np.tile(self.roots, (len(inputs), 1))
        for _ in range(self.depth[0]):
            above = values.take(starts + self.feature.take(nodes)) > self.threshold.take(nodes)
            nodes = children.take(2 * nodes + above)
        return self.threshold.take(nodes).mean(1, dtype=float)


@dataclass(frozen=True, eq=False)
class Perceptron:
    """A feed-forward network. Each layer is (inputs + 1, outputs), with its biases last."""

    first: Floats
    second: Floats
    last: Floats

    def predict(self, inputs: Floats) -> Floats:
        for layer in (self.first, self.second):
            inputs = np.maximum(inputs @ layer[:-1] + layer[-1], 0)
        return inputs @ self.last[:-1, 0] + self.last[-1, 0]


@dataclass(frozen=True, eq=False)
class Regressor:
    """The mean of its parts, on standardised inputs and loss. With no parts, a constant."""

    names: tuple[str, ...]
    scaling: Floats  # (4, features) lowest, highest, mean and deviation of the training rows
    target: Floats  # (4,) the same of their loss
    forest: Forest | None = None
    network: Perceptron | None = None

    def standardised(self, features: Floats) -> Floats:
        """Held inside the training range, where a network's answer still means something."""
        lowest, highest, mean, deviation = self.scaling
        return (features.clip(lowest, highest) - mean) / deviation

    def predict(self, features: Floats) -> Floats:
        """(n, features) -> (n,) expected loss."""
        inputs, (lowest, highest, mean, deviation) = self.standardised(features), self.target
        answers = [part.predict(inputs) for part in (self.forest, self.network) if part]
        if not answers:
            return np.full(len(features), mean)
        return (mean + deviation * sum(answers) / len(answers)).clip(lowest, highest)


@dataclass(frozen=True, eq=False)
class ConformalIntervals:
    """What held-out rows with a similar forecast turned out to lose."""

    edges: Floats  # (bands - 1,) forecasts that divide the rows into bands
    errors: Floats  # (bands, 2) the span of actual less forecast loss that holds 90% of a band
    limits: Floats  # (2,) the lowest and highest loss
    lost: Floats  # (2, points) forecasts, and the chance of a lost detection at each

    def intervals(self, forecasts: Floats) -> Floats:
        """(n,) -> (n, 2)."""
        errors = self.errors[np.searchsorted(self.edges, forecasts)]
        return (forecasts[:, None] + errors).clip(*self.limits)

    def widened(self, intervals: Floats, share: float) -> Floats:
        """Intervals (n, 2), moved a share of the way to the lowest and highest loss."""
        return intervals + share * (self.limits - intervals)

    def lost_chances(self, forecasts: Floats) -> Floats:
        return np.interp(forecasts, self.lost[0], self.lost[1])


@dataclass(frozen=True, eq=False)
class Neighbours:
    """How unlike the fitted frames a frame is, by its distance to the nearest of them."""

    names: tuple[str, ...]
    scales: Floats  # (features,) the deviation of each
    frames: Floats  # (kept, features) some of the fitted frames, divided by `scales`
    reach: Floats  # (2,) the distances at which a frame starts to be unfamiliar, and is wholly so

    def distances(self, features: Floats) -> Floats:
        """(n, features) -> (n,) the root mean square distance to the NEIGHBOURS nearest."""
        points = (features / self.scales).astype(np.float32)
        squares = self._lengths - 2 * points @ self.frames.T + (points**2).sum(1, keepdims=True)
        count = min(NEIGHBOURS, len(self.frames))
        return np.sqrt(np.partition(squares, count - 1)[:, :count].mean(1).clip(0))

    def novelty(self, features: Floats) -> Floats:
        """(n, features) -> (n,) from 0 to 1."""
        return np.interp(self.distances(features), self.reach, (0, 1))

    @cached_property
    def _lengths(self) -> Floats:
        return (self.frames**2).sum(1)
