"""A model that has been read: its design, and the way between parameters and its variables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Variable

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.graph.abilities import Abilities
from pymc_fiducial.graph.bambi import as_sampled
from pymc_fiducial.graph.correlation import Correlation, held_correlations
from pymc_fiducial.graph.equations import Equations, Placement, Sums
from pymc_fiducial.graph.errors import quoted
from pymc_fiducial.graph.gauge import Gauge
from pymc_fiducial.graph.items import ItemModel
from pymc_fiducial.graph.outcomes import Outcome
from pymc_fiducial.graph.regression import Regression
from pymc_fiducial.graph.variables import FreeVariable, Point
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters


@dataclass(frozen=True, eq=False)
class Reading:
    """What `read_model` learned from a model."""

    model: pm.Model
    structure: ItemModel | Regression
    equations: Equations
    elements: dict[FreeVariable, Placement]  #: of the item variables
    values: dict[FreeVariable, Placement]  #: of their value variables
    abilities: Abilities | None
    moments: Sums  #: the abilities' means, then their scales
    matrices: list[FreeVariable]  #: LKJ variables above non-centred items, held at the identity
    hyperparameters: list[FreeVariable]  #: those that only the ignored priors depend on
    imputed: list[Outcome]
    data: dict[SharedVariable, Any]  #: a copy of all that `pm.set_data` can change
    ability_names: list[str]  #: variables that grow with the persons, and need not be stored
    ability_index: int  #: the abilities' place in ``model.free_RVs``; -1 unless one side was chosen
    left_out: list[Variable]  #: the random variables that share nothing with the responses
    gauge: Gauge | None = None
    description: str = ""  #: one line on what was recognised, and what becomes of each variable

    @property
    def design(self) -> Design:
        """The responses and their model."""
        return self.structure.design

    @property
    def persons(self) -> list[FreeVariable]:
        """The variables that hold the abilities."""
        return list(self.abilities.axes) if self.abilities else []

    @property
    def effects(self) -> list[FreeVariable]:
        """The variable that holds random effects beside the abilities, if there is one."""
        return list(self.structure.effects)

    @property
    def held(self) -> list[FreeVariable]:
        """The variables that are constant in every draw."""
        spare = self.equations.spare_slots
        held = [v for v, x in self.values.items() if np.isin(x.slots, spare).any()]
        drawn = self.gauge.variables if self.gauge else []
        return [v for v in held if v not in drawn] + self.matrices

    def stale(self) -> bool:
        """Say whether the model's data have changed since it was read."""
        return not all(
            np.array_equal(shared.get_value(borrow=True), copy, equal_nan=copy.dtype.kind == "f")
            for shared, copy in self.data.items()
        )

    def write(
        self, parameters: Parameters, rng: np.random.Generator, states: list[Floats] | None = None
    ) -> dict[str, Any]:
        """Express draws, with one leading axis, in the model's value variables.

        Imputed responses are drawn from `rng`, and so are the noise that fills masked entries and
        any `Gauge`, whose `states` a chain should keep. Hyperparameters are left out, and without
        abilities so are those and imputed responses. A draw outside the supports is NaN.
        """
        packed, spares = self.structure.pack(parameters, rng), None
        if self.gauge is not None:
            spares = self.gauge.draw(packed, rng, [] if states is None else states)
        table = self.equations.solve(packed, spares)
        table[:, np.isnan(table).any(axis=0)] = np.nan
        values = {v: placement.fill(table, rng) for v, placement in self.values.items()}
        values |= self._write_abilities(parameters, table)
        for matrix in map(Correlation, self.matrices):
            identity = np.tile(np.eye(matrix.n), (table.shape[1], 1, 1))
            values[matrix.variable] = matrix.unconstrained(identity)
        result = {
            str(v.value.name): np.ascontiguousarray(x, v.value.dtype) for v, x in values.items()
        }
        if self.abilities is None or parameters.abilities is not None:
            for outcome in self.imputed:
                name = str(self.model.rvs_to_values[outcome.rv].name)
                result[name] = self._impute(outcome, parameters, rng)
        return result

    def inside(self, values: dict[str, Any]) -> Bools:
        """Mark the written draws that lie within the supports of the item variables."""
        marks = np.ones(max(map(len, values.values()), default=1), bool)
        for variable in self.values:
            marks &= ~np.isnan(values[str(variable.value.name)]).reshape(len(marks), -1).any(axis=1)
        return marks

    def outside_error(self, parameters: Parameters, rng: np.random.Generator) -> ValueError:
        """Make the error for draws that keep falling outside the supports."""
        table = self.equations.solve(self.structure.pack(parameters, rng))
        names = quoted(v.name for v, x in self.values.items() if np.isnan(table[x.slots]).any())
        return ValueError(
            f"Nearly every draw lies outside the support of {names or 'a prior'}. Widen it: apart "
            "from their supports, such priors are ignored."
        )

    def read(self, posterior: Any) -> Parameters:
        """Return the parameters of a posterior's draws, with axes (chain, draw), unaligned."""
        posterior = as_sampled(posterior, self.model)
        needed = [*self.elements, *self.matrices, *(self.abilities.law if self.abilities else ())]
        if missing := [variable.name for variable in needed if variable.name not in posterior]:
            raise ValueError(
                f"The fit has no draws of {missing}. Is it a fit of this model, and did "
                "`var_names` keep these variables?"
            )
        if all(variable.name in posterior for variable in self.persons):
            needed += self.persons
        lead = posterior.sizes["chain"], posterior.sizes["draw"]
        point = {variable.rv: _flat_draws(posterior, variable) for variable in needed}
        for rv, identity in held_correlations(self.matrices).items():
            if not np.allclose(point[rv], identity):
                raise ValueError(
                    f"A fit in which `{rv.name}` varies above non-centred items cannot be read. "
                    "Use pm.LKJCholeskyCov, or write the items centred, with pm.MvNormal."
                )
        return self.parameters_at(point).apply(lambda x: x.reshape(*lead, *x.shape[1:]))

    def table_at(self, point: Point) -> tuple[Floats, Floats]:
        """Return the table and the (draw, parameter) polynomials, for (draw, ...) variables."""
        n_draws = len(next(iter(point.values())))
        table = self.equations.table(n_draws)
        for variable, (_, positions, slots) in self.elements.items():
            table[slots] = point[variable.rv].reshape(n_draws, -1)[:, positions].T
        return table, self.equations.derive(table).T

    def parameters_at(self, point: Point) -> Parameters:
        """Return the parameters for (draw, ...) values of the model's random variables."""
        table, packed = self.table_at(point)
        abilities, root, parts = self.abilities, None, [packed[:, : self.design.spec.size]]
        if abilities is not None and abilities.correlation is not None:
            root = abilities.correlation.to_root(point[abilities.correlation.variable.rv])
            parts.append((root @ root.mT)[:, *np.triu_indices(root.shape[-1], 1)])
        if abilities is not None and abilities.population is not None:
            parts += abilities.population.packed(point)
        parameters = self.design.spec.unpack(np.hstack(parts))
        if abilities is None or not all(variable.rv in point for variable in abilities.axes):
            return parameters
        means, scales = self.ability_moments(table)
        standard: Floats = (abilities.gather(point) - means) / scales
        if abilities.population is not None:
            standard = abilities.population.place(standard, parameters, point)
        elif root is not None and abilities.whitened:
            standard = standard @ root.mT
        return parameters._replace(abilities=standard)

    def ability_moments(self, table: Floats) -> list[Floats]:
        """Return the (draw, 1, factor) means and scales of the ability variables."""
        return np.split(self.moments(table).T[:, None], 2, axis=-1)

    def _write_abilities(self, parameters: Parameters, table: Floats) -> dict[FreeVariable, Floats]:
        if self.abilities is None:
            return {}
        values, standard = {}, parameters.abilities
        if (correlation := self.abilities.correlation) is not None:
            root = np.linalg.cholesky(np.asarray(parameters.correlation, float))
            values[correlation.variable] = correlation.unconstrained(root)
            if self.abilities.whitened and standard is not None:
                standard = standard @ np.linalg.inv(root).mT
        if (population := self.abilities.population) is not None:
            values |= population.write(parameters)
            standard = None if standard is None else population.whiten(parameters)
        if standard is not None:
            means, scales = self.ability_moments(table)
            if means.any() or (scales != 1).any():
                standard = means + scales * standard
            values |= self.abilities.scatter(standard)
        return values

    def _impute(self, outcome: Outcome, parameters: Parameters, rng: np.random.Generator) -> Ints:
        link, structure = outcome.link, self.structure
        logits = structure.logits(parameters, outcome.rows)[..., : link.positions.shape[1]]
        if isinstance(structure, ItemModel) and link.family.guessed:
            logits = np.concatenate([logits, structure.guesses(parameters, outcome.rows)], axis=-1)
        logits = np.moveaxis(logits, -1, 0)
        if outcome.trials is None:
            responses = link.family.draw(logits, rng.random(logits.shape[1:]))
        else:
            responses = rng.binomial(
                outcome.trials, link.family.probabilities(logits)[1].clip(0, 1)
            )
        return responses.reshape(-1, *link.shape).astype(outcome.rv.type.dtype, copy=False)


def _flat_draws(posterior: Any, variable: FreeVariable) -> Floats:
    draws = posterior[variable.name]
    named = variable.dims if set(variable.dims) <= set(draws.dims) else ()
    values = draws.transpose("chain", "draw", *named, ...).to_numpy()
    if np.prod(values.shape[2:]) != variable.size:
        raise ValueError(
            f"`{variable.name}` has shape {values.shape[2:]} in the fit and {variable.shape} in "
            "the model. Pass the model, with the data, that was sampled."
        )
    return values.reshape(-1, *variable.shape)
