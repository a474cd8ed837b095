"""The law of a model's abilities, and how they map to standard normal ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import MvNormalRV

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.correlation import USE_LKJ, Correlation
from pymc_fiducial.graph.crossing import Axes, Layout, is_normal
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import evaluate, sources
from pymc_fiducial.graph.polynomial import Polynomial, Sum
from pymc_fiducial.graph.population import PopulationVariables
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.graph.variables import FreeVariable, Point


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
    population: PopulationVariables | None = None  #: of a builder's groups and covariates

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


def read_abilities(
    layout: Layout,
    in_logits: Sequence[FreeVariable],
    matrices: Sequence[FreeVariable],
    tracer: Tracer,
) -> Abilities:
    """Read the abilities' law, or refuse one that is not the same normal law for all persons."""
    means: list[Sum] = []
    scales: list[Sum] = []
    for variable, axis in layout.axes.items():
        if not is_normal(variable):
            found = "transformed" if variable.distribution == "Normal" else variable.distribution
            raise UnsupportedModelError(
                f"The abilities `{variable.name}` are {found}. The method needs unrestricted "
                f'normal abilities: write `pm.Normal("{variable.name}", 0, 1, ...)`.'
            )
        mean, scale = _moments(variable, axis, matrices, tracer)
        means += _for_one_person(mean, variable, axis, tracer)
        scales += _for_one_person(scale, variable, axis, tracer)
    parents = {rv for variable in layout.axes for rv in variable.parents}
    used = [x for x in matrices if x.rv in parents or x in in_logits]
    if not used:
        return Abilities(layout.axes, means, scales)
    for matrix in used:
        if matrix in in_logits and not meets_abilities(matrix, layout):
            raise UnsupportedModelError(
                f"`{matrix.name}` is a hyperparameter of non-centred item parameters, and cannot "
                "be given a draw. Remove it with `model = pf.without_item_priors(model)`."
            )
    correlation = Correlation(used[0])
    eta = correlation.eta
    if len(used) > 1 or correlation.n != len(means) or sources([eta], used[0].parents):
        raise UnsupportedModelError(
            f"{quoted(x.name for x in used)} must be one LKJ matrix over all {len(means)} factors, "
            f"with a constant eta. {USE_LKJ}"
        )
    shape = float(evaluate([eta], {})[0])
    return Abilities(layout.axes, means, scales, correlation, shape, used[0] in in_logits)


def meets_abilities(matrix: FreeVariable, layout: Layout) -> bool:
    """Say whether the logits combine an LKJ variable with the abilities before anything else."""
    links = [outcome.link for outcome in layout.likelihood.outcomes]
    nodes = list(ancestors([x for link in links for x in link.arguments]))
    free = {x for x in nodes if x.owner and hasattr(x.owner.op, "ndim_supp")}
    allowed = {matrix.rv, *(variable.rv for variable in layout.axes)}
    return any({matrix.rv} < set(sources([node], free)) <= allowed for node in nodes)


def _moments(
    variable: FreeVariable, axis: int, matrices: Sequence[FreeVariable], tracer: Tracer
) -> list[Polynomial]:
    node = variable.rv.owner
    mean, spread = node.op.dist_params(node)
    if not isinstance(node.op, MvNormalRV):
        return tracer.trace([mean, spread])
    learned = set(sources([spread], variable.parents)) - {matrix.rv for matrix in matrices}
    if not learned and axis == 0 and len(variable.shape) == 2:
        location, covariance = tracer.trace([mean, spread])
        values = covariance.at(tracer.probe)
        if not (values * (1 - np.eye(variable.shape[1]))).any():
            return [location, Polynomial.of(np.sqrt(np.diagonal(values, 0, -2, -1)))]
    raise UnsupportedModelError(
        f"The factors of `{variable.name}` must be independent or have an LKJ correlation matrix, "
        f"with constant scales. {USE_LKJ}"
    )


def _for_one_person(
    moment: Polynomial, variable: FreeVariable, axis: int, tracer: Tracer
) -> list[Sum]:
    moment = Polynomial(variable.shape, moment.terms).view(lambda x: np.moveaxis(x, axis, 0))
    values = moment.at(tracer.probe)
    if not np.allclose(values, values[0], rtol=1e-12, atol=0.0):
        raise UnsupportedModelError(
            f"The mean or scale of the abilities `{variable.name}` differs between persons, as in "
            "a latent regression or a model for several groups. Give all persons one normal law, "
            "or call a builder with by= or covariates=."
        )
    return moment.take(np.arange(values[0].size)).sums()
