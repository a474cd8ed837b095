"""Whether the persons who got different forms come from different populations.

One population's model then draws the forms' own items toward each other. A test that routes persons
by their answers also gives forms to persons of different ability, and is fitted rightly.
"""

from functools import cache

import numpy as np
from scipy import linalg, sparse, special

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.factors.reference import reference_loadings, standard_scores
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.fixed_sets import fixed_sets
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.shared_parameters import within_items

#: The chance that forms given at random seem to differ.
_LEVEL = 2e-4
#: In standard deviations of the common score: a gap that the items' positions can cause.
_LEAST_GAP = 0.1
#: In standard deviations of ability: the widest gap that is likelier than routing.
_WIDEST = 3.0
#: How many of the pairs of forms that differ most are searched for routing.
_PAIRS = 3


def check_forms(design: Design, advice: str) -> None:
    """Raise a ValueError if, within a group, forms differ in ability for no reason in the data."""
    design = design.estimable
    whole, groups = design.responses, design.spec.labels.groups
    if not design.n_factors or (whole.answered[whole.answered > 0] == design.n_items).all():
        return
    loadings = cache(lambda: reference_loadings(design, mend=False))
    n_groups = design.spec.population.n_groups
    level = _LEVEL / n_groups / design.n_factors
    for group in range(n_groups):
        responses = whole.select(np.flatnonzero(whole.groups == group)) if n_groups > 1 else whole
        forms, distances = fixed_sets(responses.table().sign())
        if len(forms) < 2:
            continue
        nearest, second = np.partition(distances, 1, axis=1)[:, :2].T
        clear = np.flatnonzero(2 * nearest < second)
        form = distances[clear].argmin(axis=1)
        responses = responses.select(clear) if len(clear) < len(nearest) else responses
        scores = responses.table(standard_scores(responses, design.points))
        for weights in loadings().T:
            if found := _gap(responses, scores, forms, form, weights, level):
                raise ValueError(
                    f"{f'In group {groups[group]!r}, p' if groups else 'P'}ersons who got "
                    f"different forms differ in ability: {found} These answers do not explain who "
                    "got which form, so a fit as one population would give wrong intervals for the "
                    f"other items. {advice}"
                )


def _gap(
    responses: Responses,
    scores: sparse.csr_array,
    forms: Bools,
    form: Ints,
    weights: Floats,
    level: float,
) -> str:
    """Describe the forms that differ most on one factor, if the differences need groups."""
    members = 1.0 * (form[:, None] == np.arange(len(forms)))
    statistic, df = _score_test(responses, scores, members, weights)
    if not df or special.chdtrc(df, statistic) > level:
        return ""
    sizes = np.maximum(members.sum(axis=0), 1)
    sums = (scores.T @ members * weights[:, None] / sizes).T @ forms.T
    information = (forms * weights**2) @ forms.T
    errors = np.sqrt(information * (1 + information) * (1 / sizes + 1 / sizes[:, None]))
    errors[information * np.outer(members.any(axis=0), members.any(axis=0)) == 0] = np.inf
    ratios = (sums - sums.T) / errors
    pairs = [
        _Pair(responses, scores, weights, forms[[a, b]], form == a, form == b)
        for a, b in zip(*np.divmod(np.argsort(-ratios, None)[:_PAIRS], len(forms)), strict=True)
        if ratios[a, b] > ratios.max() / 2
    ]
    if not pairs or not pairs[0].matters(statistic / df) or any(x.routed() for x in pairs):
        return ""
    return pairs[0].describe()


def _score_test(
    responses: Responses, scores: sparse.csr_array, members: Floats, weights: Floats
) -> tuple[float, int]:
    """Return chi-square and its degrees of freedom for equal means, given any covariates."""
    answered, n_forms = responses.table(), members.shape[1]
    columns = members if responses.covariates is None else np.c_[members, responses.covariates]
    columns = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    gram = within_items(answered, columns, weights**2)
    explained = linalg.pinv(gram[n_forms:, n_forms:], atol=1e-9) @ gram[n_forms:, :n_forms]
    residual = np.r_[np.eye(n_forms), -explained]
    axes = linalg.eigh(residual.T @ gram @ residual, subset_by_value=(1e-8, np.inf))[1]
    contrasts = columns @ (residual @ axes)
    centres = answered.T @ contrasts / np.maximum(answered.sum(axis=0), 1)[:, None]
    terms = (scores @ weights)[:, None] * contrasts - scores @ (weights[:, None] * centres)
    total = terms.sum(axis=0)
    return total @ np.linalg.pinv(terms.T @ terms) @ total, len(total)


class _Pair:
    """Two forms' persons, the abler form's first, and their scores on the common items."""

    def __init__(
        self,
        responses: Responses,
        scores: sparse.csr_array,
        weights: Floats,
        forms: Bools,
        *members: Bools,
    ) -> None:
        self.items, self.forms, self.weights = responses.items, forms, weights
        self.common = forms.all(axis=0)
        self.tables = [scores[x] for x in members]
        self.parts = [x[:, self.common].toarray() for x in self.tables]
        self.first = np.repeat([True, False], list(map(len, self.parts)))
        self.answers = np.vstack(self.parts)
        self.score = self.answers @ weights[self.common]
        self.gap = self.score[self.first].mean() - self.score[~self.first].mean()
        within = [_sum_and_square(x, weights[self.common]) for x in self.parts]
        self.centred, self.true = np.hstack(within)
        signed = (responses.category - responses.category.max() / 2) * (
            np.sign(weights) * self.common
        )[responses.item]
        raw = np.bincount(responses.person, signed, len(responses.persons))
        self.raw = np.concatenate([raw[x] for x in members])

    def matters(self, mean_square: float) -> bool:
        """Whether the other items' bias reaches about half a standard error."""
        weights, variance = self.weights[self.common], self.centred.var()
        unit_variance = variance / np.mean(weights[weights != 0] ** 2)
        return self.gap > _LEAST_GAP * np.sqrt(variance) and mean_square > 0.7 * unit_variance

    def routed(self) -> bool:
        """Whether the answers, and not the ability behind them, decide who got which form."""
        if self._steps():
            return True
        if np.count_nonzero(self.weights[self.common]) < 2:
            return False
        gap = self.gap / np.sqrt(max(self.true.mean(), 1e-12))
        # The wider a gap in ability would have to be, the less other evidence is needed.
        return self._offsetting() > 4 * (_WIDEST - gap)

    def _steps(self) -> bool:
        """Whether a cut on a sum of the answers predicts well, and better than a smooth curve."""
        answers = self.answers - self.answers.mean(axis=0)
        best = answers @ np.linalg.lstsq(answers.T @ answers, answers.T @ self.first)[0]
        cut = max(_cut(self.raw, self.first), _cut(best, self.first) - answers.shape[1])
        return cut > max(_curve(self.score, self.first) + 2, 0.85 * _cut(0 * best, self.first))

    def _offsetting(self) -> float:
        """Return by how many errors the common items agree less than the own items imply.

        Choosing persons by a sum makes its terms offset each other. Choosing by ability does not.
        """
        excess = [np.zeros(1)]
        for table, form, rows in zip(
            self.tables, self.forms, (self.first, ~self.first), strict=True
        ):
            own = form & ~self.common & (self.weights != 0)
            if own.sum() > 2:
                score, true = _sum_and_square(table[:, own].toarray(), self.weights[own])
                products = score * self.centred[rows]
                slope = products.mean() / np.max([true.mean(), 0.1 * score.var(), 1e-300])
                excess.append(2 * slope * products - slope**2 * true - self.true[rows])
        terms = np.concatenate(excess)
        material = terms.mean() > 0.06 * abs(self.true.mean())
        return terms.mean() * np.sqrt(len(terms)) / terms.std() if material else 0.0

    def describe(self) -> str:
        """Say who differs from whom, and by how much."""
        whose = [
            f"{len(part):,} who got "
            + (listing(self.items, where=own, noun="item") if own.any() else "no other item")
            for part, own in zip(self.parts, self.forms & ~self.common, strict=True)
        ]
        return (
            f"on {listing(self.items, where=self.common, noun='common item')}, the {whose[0]} "
            f"are {self.gap / self.centred.std():.2f} standard deviations from the {whose[1]}."
        )


def _sum_and_square(answers: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each person's centred weighted sum, and an unbiased square of its true part."""
    answers = answers - answers.mean(axis=0)
    score, share = answers @ weights, np.sum(weights**4) / np.sum(weights**2) ** 2
    return score, (score**2 - answers**2 @ weights**2) / np.maximum(1 - share, 1e-9)


def _cut(score: Floats, first: Bools) -> float:
    """Return the best log likelihood of one chance below a cut and another above it."""
    levels = np.unique(score.round(9), return_inverse=True)[1]
    below = np.cumsum([np.bincount(levels, x) for x in (first, ~first)], axis=1)
    counts = np.array([below, below[:, -1:] - below])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return special.xlogy(counts, shares).sum(axis=(0, 1)).max()


def _curve(score: Floats, first: Bools) -> float:
    """Return the log likelihood of a logistic regression on the score."""
    rows = np.c_[np.ones(len(score)), (score - score.mean()) / score.std()]
    logits = np.zeros(len(score))
    for _ in range(6):
        chance = special.expit(logits)
        curvature = (rows.T * chance * (1 - chance)) @ rows
        logits += rows @ np.linalg.solve(curvature, rows.T @ (first - chance))
    return special.log_expit(np.where(first, logits, -logits)).sum()
