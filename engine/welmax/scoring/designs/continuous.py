"""A dose is as good as random given X, and the choice is whether to nudge it up."""

from dataclasses import replace

import numpy as np

from welmax.arrays import Floats
from welmax.errors import InputError
from welmax.nuisance.models import Models
from welmax.scoring.designs.base import Design, Terms
from welmax.study.observations import Observations

# The fitted outcome is averaged over a window of doses. That average has an exact derivative, the
# difference across the window, even where the model is a tree.
HALF_WINDOW = 0.4
OFFSETS = np.linspace(-1, 1, 5)
TRAPEZOID = np.array([1, 2, 2, 2, 1]) / 8
SHRINKAGE = 20.0


class Continuous(Design):
    name = "continuous"
    assumption = "Arm 1 is a small rise in the treatment, and gains are per unit of that rise."

    def fit(self, data: Observations, models: Models) -> None:
        self.usual_dose = models.dose(data)
        surprise = np.abs(data.treatment - self.usual_dose(data.X))
        self.typical = float(np.average(surprise, weights=data.weights))
        if self.typical <= 1e-2 * data.treatment.std():
            raise InputError(
                "The features and controls all but fix the treatment, so the data cannot show its effect. "
                "Leave out the columns that determine it."
            )
        self.spread = Models().regression(data, surprise)
        self.mean = models.means(replace(data, X=np.column_stack([data.X, data.treatment])), 1)

        # Riesz regression: g is the function with E[g f] = E[f'] for each shape f, shrunk to the Gaussian one.
        shapes, slopes = _shapes(self._standardised(data)[0])
        ridge = np.diag([1e-9] + [SHRINKAGE] * (shapes.shape[1] - 1))
        self.riesz = np.linalg.solve(shapes.T * data.weights @ shapes + ridge, data.weights @ slopes)

    def terms(self, data: Observations) -> Terms:
        step = HALF_WINDOW * self.typical
        doses = data.treatment + step * OFFSETS[:, None]
        means = np.hstack([self.mean(np.column_stack([data.X, dose])) for dose in doses])
        surprise, spread = self._standardised(data)
        return Terms(
            m=means @ TRAPEZOID,
            tau=(means[:, -1] - means[:, 0]) / (2 * step),
            g=_shapes(surprise)[0] @ self.riesz / spread,
            noise=spread**-2,
        )

    def _standardised(self, data: Observations) -> tuple[Floats, Floats]:
        spread = np.maximum(self.spread(data.X), 0.3 * self.typical)
        return (data.treatment - self.usual_dose(data.X)) / spread, spread


def _shapes(u: Floats) -> tuple[Floats, Floats]:
    """A line, a constant, an even and an odd bend, with their derivatives."""
    bend, one = np.tanh(u / 2), np.ones_like(u)
    slope = (1 - bend**2) / 2
    return np.column_stack([u, one, bend**2, bend]), np.column_stack([one, 0 * u, 2 * bend * slope, slope])
