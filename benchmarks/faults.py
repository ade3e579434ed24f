"""The bundled forecaster under faults that it was not fitted on, and its advice on speed.

It takes about two minutes of one core.
"""

from pathlib import Path

import cv2
import numpy as np
from clips import filmed, photo_sets
from common import data_folder
from unseen_faults import UNSEEN

import surehand
from surehand.forecast.collect.detectors import SURE, Detector, kept_score, open_detector
from surehand.forecast.forecaster import DEFAULT_LOSS_LIMIT
from surehand.visualization.tables import Table

SPEEDS = (0.15, 0.5, 1.0, 1.8)  # m/s


class Trial:
    """A photo, and what the detector loses on copies of it."""

    def __init__(self, rgb: np.ndarray, detector: Detector) -> None:
        self.rgb, self.detector = rgb, detector
        self.expected = [each for each in detector(rgb) if each.score >= SURE]

    def loss(self, frame: np.ndarray) -> tuple[float, bool]:
        """The confidence lost, and whether that is over half of it."""
        before = kept_score(self.expected, self.expected)
        after = kept_score(self.detector(frame), self.expected)
        return before - after, after < before / 2


def unseen_results(trials: list[Trial], forecaster: surehand.Forecaster) -> np.ndarray:
    """(photos, kinds, 6): the loss, whether it ruins the frame, the forecast, and the verdict."""
    rows = []
    for number, trial in enumerate(trials):
        for kind, fault in enumerate(UNSEEN):
            rng = np.random.default_rng([number, kind])
            frame = fault(trial.rgb, rng.random(), rng)
            health = surehand.CameraMonitor(forecaster).update(frame, 0, velocity=0)
            forecast = health.forecast
            rows.append(
                [*trial.loss(frame), forecast.loss, *forecast.interval, health.verdict == "ok"]
            )
    return np.reshape(rows, (len(trials), len(UNSEEN), -1))


def scores(results: np.ndarray) -> list[str]:
    loss, ruined, forecast, low, high, ok = results.reshape(-1, 6).T
    ruined = ruined > 0
    shares = (
        np.mean((low - 1e-6 <= loss) & (loss <= high + 1e-6)),
        np.sum(forecast[ruined] <= DEFAULT_LOSS_LIMIT) / max(ruined.sum(), 1),
        np.sum(ok[ruined]) / max(ruined.sum(), 1),
    )
    return [
        *map(str, (len(loss), ruined.sum())),
        *(
            f"{x:.2f}"
            for x in (1 - np.mean((forecast - loss) ** 2) / loss.var(), np.mean(high - low))
        ),
        *(f"{share:.0%}" for share in shares),
    ]


def streaked(rgb: np.ndarray, pixels: float, degrees: float) -> np.ndarray:
    side = 2 * int(pixels / 2) + 3
    line = np.zeros((side, side), np.float32)
    line[side // 2] = (pixels / 2 + 0.5 - abs(np.arange(side) - side // 2)).clip(0, 1)
    turn = cv2.getRotationMatrix2D((side // 2, side // 2), degrees, 1)
    kernel = cv2.warpAffine(line, turn, (side, side))
    return cv2.filter2D(rgb, -1, kernel / kernel.sum())


def speed_scores(trials: list[Trial], forecaster: surehand.Forecaster) -> list[str]:
    """Each photo gets a camera that streaks it by 5 to 50 pixels for each m/s."""
    errors, advised = [], []
    for number, trial in enumerate(trials):
        rng = np.random.default_rng(number)
        rate, degrees = 5 * 10 ** rng.random(), rng.uniform(0, 180)
        frames = [filmed(streaked(trial.rgb, rate * v, degrees), 1, rng)[0] for v in SPEEDS]
        losses = np.array([trial.loss(frame)[0] for frame in frames])
        for own, frame in enumerate(frames):
            forecast, others = forecaster.predict(frame, SPEEDS[own]), np.arange(len(SPEEDS)) != own
            limit = forecaster.speed_limit(forecast)
            advised.append((limit, np.interp(limit, SPEEDS, losses)))
            if losses[-1] - losses[0] > DEFAULT_LOSS_LIMIT:  # speed matters
                answers = forecaster.losses_at(forecast, SPEEDS)
                errors += zip(
                    (answers - losses)[others], (forecast.loss - losses)[others], strict=True
                )
    ours, ignoring = np.sqrt(np.mean(np.square(errors), 0))
    limits, at_limit = np.transpose(advised)
    return [
        str(len(errors)),
        *(f"{error:.3f}" for error in (ours, ignoring)),
        f"{1 - ours / ignoring:.0%}",
        f"{limits.mean():.2f}",
        f"{at_limit.mean():.2f}",
    ]


def main(data: Path) -> None:
    detector, forecaster = open_detector(), surehand.load_forecaster()
    by_set, by_speed, results = [], [], []
    for name, photos in photo_sets(data).items():
        trials = [Trial(photo, detector) for photo in photos]
        trials = [trial for trial in trials if trial.expected]
        results.append(unseen_results(trials, forecaster))
        by_set.append([name, *scores(results[-1])])
        by_speed.append([name, *speed_scores(trials, forecaster)])
    pooled = np.concatenate(results)
    by_kind = [[fault.__name__, *scores(pooled[:, kind])] for kind, fault in enumerate(UNSEEN)]
    header = ["Frames", "Ruined", "R²", "Width", "Covered", "Ruined, low forecast", "Ruined, ok"]
    speed = ["Pairs", "RMSE", "Ignoring speed", "Lower by", "Mean limit, m/s", "Loss at the limit"]
    print(
        Table("Unseen faults", ["Photos", *header], [*by_set, ["All", *scores(pooled)]]),
        Table("By kind", ["Fault", *header], by_kind),
        Table("The loss at another speed", ["Photos", *speed], by_speed),
        sep="\n\n",
    )


if __name__ == "__main__":
    main(data_folder(__doc__))
