"""Marginal maximum likelihood for a PyMC model."""

from dataclasses import dataclass

import pandas as pd
import pymc as pm

from pymc_fiducial.arguments import check_max_slope, check_prob
from pymc_fiducial.factors.symmetry import align
from pymc_fiducial.fits.metrics import row_layout
from pymc_fiducial.fits.table_rows import subjects
from pymc_fiducial.graph.reader import check_one_population, read_model
from pymc_fiducial.messages import joined_notes
from pymc_fiducial.ml.goodness_of_fit import goodness_of_fit
from pymc_fiducial.ml.maximize import Maximum, maximize
from pymc_fiducial.ml.wald import wald
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import check_design, unidentified
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.step.run_checks import checked_model
from pymc_fiducial.tables.unbounded import with_unbounded_rows


@dataclass(frozen=True, eq=False, repr=False)
class MLFit:
    """The result of `fit_ml`."""

    design: Design  #: without the unbounded items, which have no estimates
    maximum: Maximum

    @property
    def log_likelihood(self) -> float:
        """The marginal log likelihood of the responses, without binomial coefficients."""
        return self.maximum.derivatives.value

    @property
    def converged(self) -> bool:
        """Whether the search reached a maximum that lies on no bound, but for guessing of 0."""
        coordinates, point = self.maximum.coordinates, self.maximum.point
        bounded = coordinates.on_limit(point) & ~coordinates.guesses
        return bool(self.maximum.converged and not bounded.any())

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, less those that a rotation takes up."""
        return len(self.maximum.point)

    @property
    def estimates(self) -> Parameters:
        """The estimates as arrays, with the factors turned as in a sampled fit."""
        return self._orient(self.maximum.coordinates.parameters(self.maximum.point))

    def __repr__(self) -> str:
        return (
            f"MLFit(log_likelihood={self.log_likelihood:.3f}, n_parameters={self.n_parameters}, "
            f"converged={self.converged})"
        )

    def summary(
        self, se: str = "hessian", *, metric: str = "slope-intercept", prob: float = 0.95
    ) -> pd.DataFrame:
        """Tabulate the estimates and their Wald intervals.

        Parameters
        ----------
        se : {"hessian", "cross-product"}
            Take the information from the log likelihood's second derivatives, or from the outer
            products of the persons' scores.
        metric : {"slope-intercept", "difficulty", "loadings", "logits"}
            As in `summary`. The delta method carries standard errors into the metric.
        prob : float
            The nominal probability of each interval.

        Returns
        -------
        DataFrame
            The rows of `summary`, with the columns ``estimate``, ``se``, ``lower``, ``upper`` and
            ``note``. A standard error that does not exist is NaN, and the note says why.
        """
        check_prob(prob)
        design = self.design
        result = wald(design, self.maximum, self._orient, metric, se)
        notes = result.notes
        if design.responses.predictors is None and (loose := unidentified(design)).any():
            items, _ = subjects(row_layout(design.spec, metric))
            notes = [("not identified", items @ loose), *notes]
        lower, upper = result.limits(prob)
        columns = {"estimate": result.estimate, "se": result.se, "lower": lower, "upper": upper}
        table = pd.DataFrame(columns | {"note": joined_notes(notes, len(lower))}, result.labels)
        table.columns.name = f"Wald ({se})"
        table.attrs.update(kind=se, prob=prob)
        return with_unbounded_rows(table, design, metric, "no finite estimate")

    def goodness_of_fit(self) -> pd.Series:
        """Test the model against the margins of its items and their pairs.

        Responses may be missing at random, as in booklet designs and adaptive tests. Each
        group has its own margins. Nominal items have one for each pair of categories.

        Returns
        -------
        Series
            The ``statistic`` (M2, or C2 for ordered items) with its ``df`` and ``p_value``;
            ``rmsea`` with its 90% interval, ``rmsea_lower`` and ``rmsea_upper``, which allows for
            the statistic's variance under misfit; ``cfi``, against independent items;
            and ``srmsr``, the root mean square residual correlation.
        """
        return goodness_of_fit(self.design, self.maximum)

    def _orient(self, parameters: Parameters) -> Parameters:
        return align(self.design.spec, parameters, self.maximum.reference)


def fit_ml(
    model: pm.Model | None = None, *, max_slope: float = 20.0, ability: str | None = None
) -> MLFit:
    """Fit a model by marginal maximum likelihood.

    Priors are ignored, but their supports bound the estimates.

    Parameters
    ----------
    model : pymc.Model, optional
        Any model that `FiducialStep` reads, with up to three factors or a bifactor pattern. By
        default, the model of the enclosing ``with`` block.
    max_slope : float
        The largest size of any slope, on the reference's scale. In small samples the likelihood may
        rise without end as a slope grows; the search then stops here, and the table says so.
    ability : str, optional
        The name of the ability variable, where the model leaves that open.

    Returns
    -------
    MLFit
    """
    check_max_slope(max_slope)
    model = checked_model(model)
    design = read_model(model, ability=ability).design
    check_design(design)
    check_one_population(model, design)
    return MLFit(design.estimable, maximize(design.estimable, max_slope))
