"""A cheap stand-in for NUTS in the 3PL's coverage study, under the builders' default priors.

It runs Hamiltonian Monte Carlo on the item parameters, with the abilities summed out on a grid.
Run as a script, it sets its limits for one data set beside those of NUTS.
"""

from functools import partial

import numpy as np
from scipy import optimize, special

from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.studies.nuts import Nuts

NODES = np.linspace(-4.5, 4.5, 31)
SCALES, BETA = np.array([[3.0], [2.5]]), (5, 17)  # of intercepts and slopes; of guessing
WARM_UP = 100


def energy(patterns: np.ndarray, counts: np.ndarray, point: np.ndarray) -> tuple[float, np.ndarray]:
    """Return minus the log posterior of intercepts, slopes and guess logits, and its gradient."""
    values = point.reshape(3, -1)
    logits, guess = values[0, :, None] + values[1, :, None] * NODES, special.expit(values[2])
    knows = special.expit(logits)
    right = guess[:, None] + (1 - guess[:, None]) * knows
    log_wrong = special.log_expit(-logits) + special.log_expit(-values[2, :, None])
    joint = (np.log(right) - log_wrong).T @ patterns
    joint += (log_wrong.sum(axis=0) - NODES**2 / 2)[:, None]
    top = joint.max(axis=0)
    weights = np.exp(joint - top)
    totals = weights.sum(axis=0)
    weights *= counts / totals
    excess = patterns @ weights.T / right - weights.sum(axis=1)
    gradient = np.array([*(excess * knows @ np.vander(NODES, 2, True)).T, guess * excess.sum(1)])
    gradient[:2] -= values[:2] / SCALES**2
    gradient[2] += BETA[0] - sum(BETA) * guess
    prior = BETA @ special.log_expit([values[2], -values[2]]).sum(axis=1)
    prior -= np.sum((values[:2] / SCALES) ** 2) / 2
    return -prior - counts @ (top + np.log(totals)), -gradient.ravel()


class MarginalHmc(Nuts):
    """For complete responses to 3PL items on one factor."""

    def sample(self, design: Design, draws: int, chains: int, seed: int) -> tuple[Parameters, bool]:
        """Return one chain, whose metric is the curvature at the mode."""
        rng, n_items = np.random.default_rng(seed), design.n_items
        table = design.responses.category.reshape(-1, n_items)
        patterns, counts = np.unique(table, axis=0, return_counts=True)
        target = partial(energy, np.ascontiguousarray(patterns.T, float), counts.astype(float))
        start = np.repeat([0.0, 1.5, -1.3], n_items)
        point = optimize.minimize(target, start, jac=True, method="L-BFGS-B").x
        curvature = optimize.approx_fprime(point, lambda x: target(x)[1], 1e-5)
        root = np.linalg.cholesky(np.linalg.inv((curvature + curvature.T) / 2))
        (height, gradient), step, chain = target(point), 0.3, []
        for iteration in range(WARM_UP + draws):
            momentum, size = rng.normal(size=len(point)), step * rng.uniform(0.6, 1.2)
            before, trial, slope = height + momentum @ momentum / 2, point, gradient
            for _ in range(round(2.2 / step)):
                momentum = momentum - size / 2 * slope @ root
                trial = trial + size * root @ momentum
                level, slope = target(trial)
                momentum -= size / 2 * slope @ root
            chance = np.nan_to_num(np.exp(np.minimum(before - level - momentum @ momentum / 2, 0)))
            if rng.random() < chance:
                point, height, gradient = trial, level, slope
            step *= np.exp(0.1 * (chance - 0.8) * (iteration < WARM_UP))
            chain.append(point)
        return design.spec.unpack(np.array(chain)[None, WARM_UP:]), False


if __name__ == "__main__":
    from coverage_conditions import guessed

    from pymc_fiducial.factors.symmetry import align

    data = guessed().draw(500, np.random.default_rng(0))
    found = [x(data, None).sample(data, 1000, 1, 0)[0] for x in (MarginalHmc, Nuts)]
    own, nuts = (data.spec.pack(align(data.spec, x, np.ones((15, 1))))[0] for x in found)
    gaps = (np.quantile(own, [0.025, 0.975], 0) - np.quantile(nuts, [0.025, 0.975], 0)) / nuts.std(
        0
    )
    print(f"Limits differ by {gaps.std():.2f} posterior SDs, and at most {abs(gaps).max():.2f}.")
