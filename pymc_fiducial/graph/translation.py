"""A model that has been read: its design, and the way between parameters and its variables."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile import SharedVariable

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.graph.abilities import Abilities
from pymc_fiducial.graph.equations import Equations, Sums
from pymc_fiducial.graph.items import ItemModel
from pymc_fiducial.graph.regression import Regression
from pymc_fiducial.graph.variables import FreeVariable, Point
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters


class Placement(NamedTuple):
    """Where the elements of an array sit in the table of `Equations`."""

    shape: tuple[int, ...]
    positions: Ints  #: flat, of the elements that the parameters use
    slots: Ints


class Imputed(NamedTuple):
    """A variable of missing responses."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    rows: slice
    trials: Ints | None


@dataclass(frozen=True, eq=False)
class Reading:
    """What `read_model` learned from a model."""

    design: Design
    description: str  #: one line on what was recognised, and which priors are ignored
    ability_names: list[str]  #: variables that grow with the persons, and need not be stored
    ability_index: int  #: the abilities' place in ``model.free_RVs``; -1 in a regression
    structure: ItemModel | Regression
    equations: Equations
    elements: dict[FreeVariable, Placement]  #: of the item variables
    values: dict[FreeVariable, Placement]  #: of their value variables
    abilities: Abilities | None
    moments: Sums  #: the abilities' means, then their scales
    imputed: list[Imputed]
    data: dict[SharedVariable, Any]  #: a copy of all that `pm.set_data` can change

    def stale(self) -> bool:
        """Say whether the model's data have changed since it was read."""
        return not all(
            np.array_equal(shared.get_value(borrow=True), copy, equal_nan=copy.dtype.kind == "f")
            for shared, copy in self.data.items()
        )

    def write(self, parameters: Parameters, rng: np.random.Generator) -> dict[str, Any]:
        """Express draws, with one leading axis, in the model's value variables.

        Imputed responses are drawn from `rng`, and so is the noise that fills masked entries.
        Hyperparameters are left out, and without abilities so are those and imputed responses.
        """
        packed = self.design.spec.pack(parameters)[:, : len(self.structure.parameters)]
        with np.errstate(divide="ignore"):
            table = self.equations.solve(packed.T)
        values = {v: self._fill(v, table, rng) for v in self.values}
        values |= self._write_abilities(parameters, table)
        result = {
            str(v.value.name): np.ascontiguousarray(x, v.value.dtype) for v, x in values.items()
        }
        if self.abilities is None or parameters.abilities is not None:
            result |= {x.name: self._impute(x, parameters, rng) for x in self.imputed}
        return result

    def read(self, posterior: Any) -> Parameters:
        """Return the parameters of a posterior's draws, with axes (chain, draw), unaligned."""
        needed = [*self.elements, *(self.abilities.law if self.abilities else ())]
        if missing := [variable.name for variable in needed if variable.name not in posterior]:
            raise ValueError(
                f"The fit has no draws of {missing}. Is it a fit of this model, and did "
                "`var_names` keep these variables?"
            )
        by_bambi = posterior.attrs.get("modeling_interface") == "bambi"
        if by_bambi and self.abilities is not None and "Intercept" in posterior:
            raise ValueError(
                "Bambi changes `Intercept` after sampling, so the items' intercepts cannot be "
                "recovered from this fit. Leave it out of the formula: `y ~ 0 + item + (1|person)`."
            )
        if self.abilities is not None and all(v.name in posterior for v in self.abilities.axes):
            needed += self.abilities.axes
        lead = posterior.sizes["chain"], posterior.sizes["draw"]
        point = {variable.rv: _flat_draws(posterior, variable) for variable in needed}
        parameters = self.parameters_at(point)
        if by_bambi and isinstance(self.structure, Regression) and self.structure.centred:
            # Bambi has already undone its centring in the draws.
            if (name := self.design.spec.labels.predictors[0]) not in posterior:
                raise ValueError(
                    "Bambi changed the intercept of this fit after sampling. Pass "
                    "`model.backend.model` of a Bambi model that is still kept in a variable."
                )
            parameters.coefficients[:, 0] = posterior[name].transpose("chain", "draw").data.ravel()
        return parameters.apply(lambda x: x.reshape(*lead, *x.shape[1:]))

    def parameters_at(self, point: Point) -> Parameters:
        """Return the parameters for (draw, ...) values of the model's random variables."""
        n_draws = len(next(iter(point.values())))
        table = self.equations.table(n_draws)
        for variable, (_, positions, slots) in self.elements.items():
            table[slots] = point[variable.rv].reshape(n_draws, -1)[:, positions].T
        packed = self.equations.parameters(self.equations.derive(table)).T
        abilities, root = self.abilities, None
        if abilities is not None and abilities.correlation is not None:
            root = abilities.correlation.to_root(point[abilities.correlation.variable.rv])
            packed = np.hstack([packed, (root @ root.mT)[:, *np.triu_indices(root.shape[-1], 1)]])
        if abilities is not None and abilities.population is not None:
            packed = np.hstack([packed, abilities.population.packed(point)])
        parameters = self.design.spec.unpack(packed)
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

    def _fill(self, variable: FreeVariable, table: Floats, rng: np.random.Generator) -> Floats:
        shape, positions, slots = self.values[variable]
        flat = table[slots].T
        if len(positions) < np.prod(shape):
            used, flat = flat, rng.standard_normal((len(flat), np.prod(shape)))
            flat[:, positions] = used
        return flat.reshape(len(flat), *shape)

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

    def _impute(self, imputed: Imputed, parameters: Parameters, rng: np.random.Generator) -> Ints:
        logits = self.structure.logits(parameters, imputed.rows)
        if imputed.trials is None:
            responses = np.sum(rng.logistic(size=(*logits.shape[:2], 1)) <= logits, axis=-1)
        else:
            responses = rng.binomial(imputed.trials, 0.5 + 0.5 * np.tanh(0.5 * logits[..., 0]))
        return responses.reshape(len(logits), *imputed.shape).astype(imputed.dtype, copy=False)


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
