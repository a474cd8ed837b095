"""The likelihood-ratio test and Mantel-Haenszel, for benchmarks/dif.py. Responses are complete."""

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.families import CumulativeLogit

NODES = np.linspace(-6, 6, 31)
FAMILY = CumulativeLogit()


def mantel_haenszel(table: Ints, focal: Ints, anchors: Bools) -> Floats:
    """Return each item's p-value, matching on its own score plus the anchors'.

    This is Mantel's test for ordered items, and has no continuity correction.
    """
    found = []
    for item, scores in enumerate(table.T):
        strata = table[:, anchors].sum(axis=1) + scores * (not anchors[item])
        n, ones, sums, squares, own = (
            np.bincount(strata, x) for x in (None, focal, scores, scores**2, scores * focal)
        )
        n = n.clip(1)
        variance = np.sum(ones * (n - ones) * (squares - sums**2 / n) / n / (n - 1).clip(1))
        found.append(np.sum(own - ones * sums / n) ** 2 / max(variance, 1e-12))
    return special.chdtrc(1, found)


def purified(table: Ints, focal: Ints) -> Floats:
    """Repeat Mantel-Haenszel without the items that were significant at 5%, up to five times."""
    anchors = np.ones(table.shape[1], bool)
    for _ in range(5):
        p_values = mantel_haenszel(table, focal, anchors)
        if (anchors == (anchors := p_values >= 0.05)).all():
            break
    return p_values


class LikelihoodRatio:
    """Two groups on graded or 2PL items, with a quick search from one model to its neighbour.

    A point lists the reference's (item, slope and intercepts), the focal group's differences from
    them, and its mean and log standard deviation.
    """

    def __init__(self, table: Ints, focal: Ints, common_slope: bool) -> None:
        self.shape, self.common_slope = (table.shape[1], table.max() + 1), common_slope
        self.chosen = [np.eye(self.shape[1])[table[focal == g]] for g in (0, 1)]
        above = (table[..., None] > np.arange(table.max())).mean(axis=0).clip(0.01, 0.99)
        rows = np.c_[
            np.ones(len(above)), 1.3 * special.logit(above) - 0.01 * np.arange(table.max())
        ]
        self.start = np.r_[rows.ravel(), np.zeros(rows.size + 2)]

    def p_values(self, anchors: Bools) -> Floats:
        """Free each anchor, and constrain each other item, in turn."""
        point, best = self._climb(self.start, anchors, None, 200)
        cross = self._evaluate(point, cross=True)[2]
        gains = [
            self._climb(point, anchors ^ one, cross, 30)[1] - best
            for one in np.eye(len(anchors), dtype=bool)
        ]
        gains = np.where(anchors, 2, -2) * gains
        return special.chdtrc(self.shape[1] - self.common_slope, gains.clip(0))

    def _climb(self, point: Floats, anchors: Bools, cross: Floats | None, most: int) -> tuple:
        """Maximize by BFGS, starting from the cross-product of the scores."""
        free = np.ones((2, *self.shape), bool)
        free[1, anchors] = False
        point = point * np.r_[free.ravel(), 1, 1]
        free[..., 0] &= not self.common_slope
        axes = np.eye(len(point))[:, np.r_[free.ravel(), True, True]]
        if self.common_slope:
            axes = np.c_[
                axes, np.isin(np.arange(len(point)), np.arange(0, free[0].size, self.shape[1]))
            ]
        value, gradient, own = self._evaluate(point, cross is None)
        inverse = axes.T @ (own if cross is None else cross) @ axes
        inverse, gradient = np.linalg.inv(inverse + 0.2 * np.eye(len(inverse))), gradient @ axes
        for _ in range(most):
            step = inverse @ gradient
            if step @ gradient < 0.02:
                return point, value + step @ gradient / 2
            while not (found := self._evaluate(point + axes @ step))[0] > value - 1e-9:
                step /= 3
            change = gradient - found[1] @ axes
            point, value, gradient = point + axes @ step, found[0], gradient - change
            if (curvature := step @ change) > 0:
                bent = np.outer(inverse @ change, step) / curvature
                inverse += (
                    (1 + change @ inverse @ change / curvature) * np.outer(step, step) / curvature
                )
                inverse -= bent + bent.T
        return point, value

    @np.errstate(all="ignore")  # a step that overflows is shortened
    def _evaluate(self, point: Floats, cross: bool = False) -> tuple:
        """Return the log likelihood, its gradient, and if asked the scores' cross-product."""
        rows, value, scores = point[:-2].reshape(2, *self.shape).cumsum(axis=0), 0.0, []
        if (np.diff(rows[..., 1:]) >= 0).any():
            return -np.inf, None, None
        for g, chosen in enumerate(self.chosen):
            scale = np.exp(g * point[-1])
            abilities = g * point[-2] + scale * NODES
            logits = rows[g].T[1:, :, None] + rows[g][:, :1] * abilities
            logs = np.log(FAMILY.probabilities(logits) + 1e-300).transpose(1, 0, 2)
            flat = chosen.reshape(len(chosen), -1)
            masses = np.exp(flat @ logs.reshape(-1, len(NODES)) - NODES**2 / 2)
            totals = masses.sum(axis=1, keepdims=True) + 1e-300
            value, masses = value + np.log(totals).sum(), masses / totals
            cuts = FAMILY.gradients(logits).transpose(1, 2, 0, 3)
            along, slopes = cuts.sum(axis=0), rows[g][:, :1, None]
            terms = np.array(
                [along * abilities, *cuts, along * slopes, along * slopes * scale * NODES]
            )
            if cross:
                sums = np.einsum("njk,tjkn->njt", chosen, terms @ masses.T)
            else:
                sums = np.einsum("jkq,tjkq->jt", (flat.T @ masses).reshape(logs.shape), terms)[None]
            own = sums[..., :-2].reshape(len(sums), -1)
            scores.append(np.c_[own, g * own, g * sums[..., -2:].sum(axis=1)])
        scores = np.vstack(scores)
        return value, scores.sum(axis=0), scores.T @ scores if cross else None
