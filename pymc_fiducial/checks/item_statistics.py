"""Classical item statistics, and the mean squares of Rasch analysis."""

import numbers

import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.checks.item_scores import ItemScores
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.marginal.imputation import N_SETS, Imputed, respondents
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import cell_logits
from pymc_fiducial.scoring.curves import main_factors

#: Mean squares average over about this many abilities for each item, within a limit a person.
_ABILITIES_AN_ITEM, _MOST_ROUNDS = 20_000, 16
_SMALLEST_VARIANCE = 1e-12
#: Infit and outfit get a note beyond these, if they are also so many standard errors from 1.
_NOISY, _PREDICTABLE, _SURE = (1.2, 1.5), 0.8, 3.0


def scored_cells(fit: Fit, estimates: Parameters) -> pd.DataFrame:
    """List every response, of unbounded items too, with its ``item``, ``score`` and ``rest`` score.

    A rest score is the person's mean on the other items of the same factor, each less its own mean.
    With complete responses that ranks and correlates as their sum does.
    """
    whole, kept = fit.design.whole, ~fit.design.whole.unbounded
    responses, labels = whole.responses, whole.spec.labels.categories
    values = np.indices(whole.spec.possible.shape)[1].astype(float)
    values[kept] = ItemScores.of(fit.design.spec, estimates).values
    if (
        all(isinstance(label, numbers.Real) for label in labels)
        and pd.Index(labels).is_monotonic_increasing
    ):
        values[~whole.spec.items_with("nominal")] = labels
    factor = whole.spec.map.loads.argmax(axis=1)
    factor[kept] = main_factors(fit.design.spec, item_draws(fit, 200))
    source = responses.distinct_sources()[1][responses.item]
    score, person = pd.Series(values.take(responses.codes)), responses.person
    centred = score - score.groupby(source).transform("mean")
    scale, own = (centred.groupby([person, x]) for x in (factor[responses.item], source))
    total, count = (scale.transform(how) - own.transform(how) for how in ("sum", "count"))
    rest = (total / count.where(count > 0)).round(9)  # so that equal sums tie
    return pd.DataFrame({"item": responses.item, "score": score, "rest": rest})


def rest_correlations(cells: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Correlate (cell,) values with the rest scores, item by item; NaN if either never varies."""
    both = pd.DataFrame({"x": values.astype(float), "y": cells["rest"]}).dropna()
    item = cells["item"][both.index]
    both -= both.groupby(item).transform("mean")
    scale = np.sqrt((both**2).groupby(item).sum().prod(axis=1))
    return both.prod(axis=1).groupby(item).sum() / scale.where(scale > 1e-6)


def mean_squares(design: Design, estimates: Parameters) -> tuple[Floats, Floats]:
    """Return the (item, 2) infit and outfit, and their distances from 1 in standard errors.

    Infit is the sum of an item's squared residuals over the sum of their variances, and outfit the
    mean of their ratios. Both are averaged over each person's plausible abilities, which centres
    them on 1. At estimates of ability they would be too small, the more so in a short test.
    """
    design, rng = respondents(design), np.random.default_rng(0)
    scores, n_items = ItemScores.of(design.spec, estimates).values, design.n_items
    rounds = np.ceil(_ABILITIES_AN_ITEM * n_items / (N_SETS * len(design.responses)))
    sets = [Imputed.draw(design, estimates, rng) for _ in range(min(int(rounds), _MOST_ROUNDS))]
    abilities = np.concatenate([x.abilities for x in sets])
    parts = (_squares(design, estimates._replace(abilities=x), scores) for x in abilities)
    squares, variances, ratios = np.divide(sum(parts), len(abilities))

    def by_item(*values: Floats) -> Floats:
        return np.column_stack([np.bincount(design.responses.item, x, n_items) for x in values])

    excess = squares - variances, ratios - 1
    with np.errstate(divide="ignore", invalid="ignore"):
        found = by_item(squares, ratios) / by_item(variances, np.ones(len(ratios)))
        return found, by_item(*excess) / np.sqrt(by_item(*np.square(excess)))


def misfit_notes(squares: Floats, z: Floats) -> dict[str, Bools]:
    """Mark the items whose `mean_squares` are both far from 1 and surely so."""
    predictable = (squares[:, 0] < _PREDICTABLE) & (z[:, 0] < -_SURE)
    return {
        "noisier than the model expects": ((squares > _NOISY) & (z > _SURE)).any(axis=1),
        "more predictable than the model expects": predictable,
    }


def _squares(design: Design, parameters: Parameters, scores: Ints) -> Floats:
    """Return (3, cell) squared residuals, variances and their ratios at one set of abilities."""
    squares = scores.take(design.responses.codes).astype(float)
    variances = np.empty(len(squares))
    for form, cells, own, logits in cell_logits(design, parameters):
        chances = form.family.probabilities(logits)
        values = scores[form.items, form.categories].take(own, axis=1)
        means = np.sum(chances * values, axis=0)
        squares[cells] = (squares[cells] - means) ** 2
        variances[cells] = np.sum(chances * (values - means) ** 2, axis=0)
    return np.stack([squares, variances, squares / np.maximum(variances, _SMALLEST_VARIANCE)])
