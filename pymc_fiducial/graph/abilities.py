"""The law of a model's abilities, and how they map to standard normal ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import MvNormalRV

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.coords import sum_label
from pymc_fiducial.graph.correlation import USE_LKJ, Correlation
from pymc_fiducial.graph.crossing import Axes, Layout
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import evaluate, sources
from pymc_fiducial.graph.linear import columns_of, dependencies, merge_dependent, without_zero_sums
from pymc_fiducial.graph.polynomial import Polynomial, Sum, multiply, times, unknowns_in
from pymc_fiducial.graph.population import PopulationVariables
from pymc_fiducial.graph.tracing import RECIPROCAL, Tracer, distinct
from pymc_fiducial.graph.variables import FreeVariable, Point
from pymc_fiducial.model.responses import Coding


@dataclass(frozen=True)
class Abilities:
    """The variables equal mean + scale * standard abilities, factor by factor."""

    axes: Axes
    means: list[Sum]
    scales: list[Sum]
    correlation: Correlation | None = None
    eta: float | None = None
    #: Whether the variables are independent, and the logits multiply them by the Cholesky factor.
    whitened: bool = False
    population: PopulationVariables | None = None  #: if the variables are the residuals of groups

    @property
    def law(self) -> list[FreeVariable]:
        """The variables of the correlations, groups and covariates."""
        others = self.population.variables.values() if self.population else ()
        return [*([self.correlation.variable] if self.correlation else ()), *others]

    def gather(self, values: Point) -> Floats:
        """Arrange (draw, ...) values of the variables as (draw, person, factor)."""
        parts = [np.moveaxis(values[v.rv], axis + 1, 1) for v, axis in self.axes.items()]
        return np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=-1)

    def scatter(self, abilities: Floats) -> dict[FreeVariable, Floats]:
        """Invert `gather`."""
        values, start = {}, 0
        for variable, axis in self.axes.items():
            others = variable.shape[:axis] + variable.shape[axis + 1 :]
            part = abilities[..., start : (start := start + variable.size // abilities.shape[1])]
            values[variable] = np.moveaxis(part.reshape(*part.shape[:2], *others), 1, axis + 1)
        return values


class Law(NamedTuple):
    """The abilities in the logits are mean + scale * those of the design, factor by factor."""

    abilities: Abilities
    means: list[Sum]
    scales: list[Sum]
    #: The other groups' means and scales, and the covariates' coefficients, on the design's scale.
    parameters: Sequence[Sum] = ()
    background: Mapping[str, Any] = {}  #: the fields of `Responses` that describe the persons


def read_abilities(
    model: pm.Model,
    layout: Layout,
    in_logits: Sequence[FreeVariable],
    matrices: Sequence[FreeVariable],
    tracer: Tracer,
) -> Law:
    """Read the abilities' law, or refuse one that is not normal."""
    means: list[Sum] = []
    scales: list[Sum] = []
    for variable, axis in layout.axes.items():
        if not variable.is_normal:
            found = "transformed" if variable.distribution == "Normal" else variable.distribution
            raise UnsupportedModelError(
                f"The abilities `{variable.name}` are {found}. They must be normal and "
                f'unrestricted: write `pm.Normal("{variable.name}", 0, 1, ...)`.'
            )
        moments = normal_moments(variable, axis, matrices, tracer)
        if layout.non_centred or any(_varies(x, tracer) for x in moments):
            mean, scale = layout.non_centred[1:] if layout.non_centred else moments
            return _read_population(model, layout, mean, scale, tracer)
        first = np.arange(variable.size // layout.n_persons)
        means += moments[0].take(first).sums()
        scales += moments[1].take(first).sums()
    parents = {rv for variable in layout.axes for rv in variable.parents}
    used = [
        x for x in matrices if x.rv in parents or (x in in_logits and meets_abilities(x, layout))
    ]
    if not used:
        return Law(Abilities(layout.axes, means, scales), means, scales)
    correlation = Correlation(used[0])
    eta = correlation.eta
    if len(used) > 1 or correlation.n != len(means) or sources([eta], used[0].parents):
        raise UnsupportedModelError(
            f"{quoted(x.name for x in used)} must be one LKJ matrix over all {len(means)} factors, "
            f"with a constant eta. {USE_LKJ}"
        )
    shape = float(evaluate([eta], {})[0])
    abilities = Abilities(layout.axes, means, scales, correlation, shape, used[0] in in_logits)
    return Law(abilities, means, scales)


def _varies(moment: Polynomial, tracer: Tracer) -> bool:
    values = moment.at(tracer.probe)
    return not np.allclose(values, values[0], rtol=1e-12, atol=0.0)


def _read_population(
    model: pm.Model, layout: Layout, mean: Polynomial, scale: Polynomial, tracer: Tracer
) -> Law:
    """Make a group of the persons with each scale, and covariates of the rest of their means."""
    n_persons = layout.n_persons
    refusal = UnsupportedModelError(
        f"The law of the abilities {layout.names} differs between persons in a way that is not "
        "covered. On one factor, their mean may be linear in free coefficients, and each group may "
        "have a free scale if it has a free mean too. Otherwise call a builder with by=."
    )
    columns = columns_of(mean.take(np.arange(mean.size)), tracer)
    if columns is None or sum(variable.size for variable in layout.axes) > n_persons:
        raise refusal
    keys = scale.at(tracer.probe).astype(np.float32).ravel()
    group, examples = distinct(keys)
    scales = scale.take(examples).sums()
    order = sorted(range(len(scales)), key=lambda g: sorted(unknowns_in(scales[g])))
    group, scales = np.argsort(order)[group], [scales[g] for g in order]
    members = np.eye(len(scales))[group]

    columns = without_zero_sums(columns, tracer)
    products = sorted(columns, key=lambda product: (not product, product))
    predictors = np.column_stack([members, *(columns[product] for product in products)])
    if not np.isfinite(predictors).all():
        person = np.argmin(np.isfinite(predictors).all(axis=1))
        raise ValueError(f"The mean of {layout.names} is missing for person {person}. Drop them.")
    terms: list[Sum] = [{} for _ in scales] + [{product: 1.0} for product in products]
    kept = merge_dependent(terms, dependencies(predictors))
    terms = [terms[k] | joined for k, joined in kept.items()]
    means, slopes = terms[: len(scales)], terms[len(scales) :]
    covariates = predictors[:, [*kept][len(scales) :]]
    centres = covariates.mean(axis=0)
    for slope, centre in zip(slopes, centres, strict=True):
        means = [times(slope, centre, plus=total) for total in means]
    free = [times(means[0], -1.0, plus=total) for total in means[1:]] + scales[1:] + slopes
    if not all(map(unknowns_in, free)):
        raise refusal

    unit = scales[0]
    inverse: Sum = (
        {(tracer.define(RECIPROCAL, unit),): 1.0} if unknowns_in(unit) else {(): 1 / unit[()]}
    )
    names = [sum_label(model, total, tracer) for total in scales] if len(scales) > 1 else []
    inside = [name.partition("[")[2].partition("]")[0] for name in names]
    coding = Coding(
        groups=tuple(
            inside if all(inside) and len(set(inside)) == len(names) else range(len(names))
        ),
        levels={sum_label(model, total, tracer): () for total in slopes},
        centres=tuple(centres.tolist()),
    )
    background = {
        "group": group if names else None,
        "covariates": covariates - centres if slopes else None,
        "coding": coding,
    }
    own = ([{}], [{(): 1.0}]) if layout.non_centred else (means[:1], [unit])
    parameters = [multiply(total, inverse) for total in free]
    return Law(Abilities(layout.axes, *own), means[:1], [unit], parameters, background)


def meets_abilities(matrix: FreeVariable, layout: Layout) -> bool:
    """Say whether the logits combine an LKJ variable with the abilities before anything else."""
    links = [outcome.link for outcome in layout.likelihood.outcomes]
    nodes = list(ancestors([x for link in links for x in link.arguments]))
    free = {x for x in nodes if x.owner and hasattr(x.owner.op, "ndim_supp")}
    allowed = {matrix.rv, *(variable.rv for variable in layout.axes)}
    return any({matrix.rv} < set(sources([node], free)) <= allowed for node in nodes)


def normal_moments(
    variable: FreeVariable, axis: int, matrices: Sequence[FreeVariable], tracer: Tracer
) -> list[Polynomial]:
    """Return the mean and the scale of each element of a normal variable, with `axis` first."""
    node = variable.rv.owner
    mean, spread = moments = tracer.trace(node.op.dist_params(node))
    if isinstance(node.op, MvNormalRV):
        learned = set(sources(node.op.dist_params(node)[1:], variable.parents))
        values = spread.at(tracer.probe)
        crossed = (values * (1 - np.eye(variable.shape[-1]))).any()
        if learned - {x.rv for x in matrices} or crossed or axis or len(variable.shape) != 2:
            raise UnsupportedModelError(
                f"The factors of `{variable.name}` must be independent or have an LKJ correlation "
                f"matrix, with constant scales. {USE_LKJ}"
            )
        moments = [mean, Polynomial.of(np.sqrt(np.diagonal(values, 0, -2, -1)))]
    whole = (Polynomial(variable.shape, moment.terms) for moment in moments)
    return [moment.view(lambda x: np.moveaxis(x, axis, 0)) for moment in whole]
