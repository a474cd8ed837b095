"""The PyMC step method."""

import logging
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep
from pytensor.graph.basic import Variable

from pymc_fiducial.factors.signs import sign_warning
from pymc_fiducial.graph.pymc_internals import SweepsColumn, sampling_arguments
from pymc_fiducial.graph.reader import check_one_population, read_model
from pymc_fiducial.model.stand_ins import with_stand_ins
from pymc_fiducial.samplers.chain import Chain
from pymc_fiducial.samplers.explicit.sampler import ACCEPTANCE_STATS
from pymc_fiducial.samplers.plan import Plan
from pymc_fiducial.samplers.protocol import SECOND
from pymc_fiducial.step.memory import check_memory
from pymc_fiducial.step.run_checks import (
    check_alone,
    check_arguments,
    check_part,
    checked_model,
    random_variables,
)

_log = logging.getLogger("pymc.fiducial")

_BATCH_VALUES = 2**18
_MOST_TRIES = 50  # for each draw within the supports
_LONG_WAIT = 15  # seconds

type Point = dict[str, np.ndarray]
type Draw = tuple[Point, list[dict[str, Any]]]


class FiducialStep(BlockedStep):
    """Draw every free variable of an item response model from its fiducial distribution.

    The step reads the model from its graph and refuses one that it does not cover. Priors on
    item parameters are ignored, apart from their supports. A pilot run tunes the moves, and each
    chain then warms up from its own scattered start, so ``initvals`` have no effect and ``tune``
    only adds sweeps to that.

    Parameters
    ----------
    vars : list of variables, optional
        All that the responses depend on. With it, a part of the model that shares nothing with
        them is left to another step.
    method : {"vertex", "polytope"}
        The vertex sampler, or the slower Gibbs sampler that builds the polytopes themselves.
    max_slope : float
        The greatest length of an item's slopes; for ``"polytope"``, half the side of the box.
    sweeps : int, optional
        Sweeps for each stored draw. By default the pilot run chooses.
    ability : str, optional
        The persons' variable, a Deterministic made from it or a Bambi term, where the model leaves
        that open. Of two crossed random effects, it makes the other one free parameters.
    draw_abilities : bool
        With False, abilities and imputed responses are NaN or stay as they started, which saves
        time and memory when ``var_names`` leaves them out. `sample` arranges both.
    model : pymc.Model or bambi.Model, optional
        By default, the model of the enclosing ``with`` block.

    Notes
    -----
    ``sample_stats`` gets ``sweeps`` and the constants ``max_slope``, ``polytope`` and
    ``ability_index``, which tell a saved fit how it was made. The vertex
    sampler adds ``ability_acceptance``, ``basis_acceptance`` and ``item_acceptance``, and the
    polytope sampler ``on_box``, the share of items whose vertex lies on the box.

    Examples
    --------
    >>> with pf.two_pl(responses):
    ...     fit = pm.sample(step=pf.FiducialStep())
    """

    name = "fiducial"
    default_tune_steps = 10
    stats_dtypes_shapes: dict[str, tuple[Any, Any]] = {  # noqa: RUF012
        "sweeps": (int, []),
        "max_slope": (float, []),
        "polytope": (bool, []),
        "ability_index": (int, []),
    }

    def __new__(cls, *args: Any, **kwargs: Any) -> "FiducialStep":
        """Stay one step: PyMC's base class would split it by variable on request."""
        return super().__new__(cls, model=checked_model(kwargs.get("model")))

    def __init__(
        self,
        vars: Any = None,
        *,
        method: str = "vertex",
        max_slope: float = 20.0,
        sweeps: int | None = None,
        ability: str | None = None,
        draw_abilities: bool = True,
        model: pm.Model | None = None,
    ) -> None:
        self.model = checked_model(model)
        self.draw_abilities = draw_abilities
        self.rng = np.random.default_rng()
        self._ability, self._options = ability, (method, max_slope, sweeps)
        self._part = random_variables(self.model, vars)
        self._read()
        _log.info(self.reading.description)
        if (warning := sign_warning(self.plan.design)) is not None:
            warnings.warn(warning, stacklevel=2)

        own = ("on_box",) if method == "polytope" else ACCEPTANCE_STATS
        self.stats_dtypes_shapes = self.stats_dtypes_shapes | {name: (float, []) for name in own}
        self.stats_dtypes = [{name: kind for name, (kind, _) in self.stats_dtypes_shapes.items()}]
        # Compile here, so that errors keep their type and worker processes inherit the code.
        self.plan.sampler(np.random.default_rng(0)).draw(0, 1, False)
        self._lengths = (0, 0)
        self._draws_left, self._interrupted = 0, False
        self._draws: Iterator[Draw] | None = None

    def _read(self) -> None:
        self.reading = read_model(self.model, ability=self._ability, part=self._part)
        check_part(self.reading, self._part)
        check_one_population(self.model, self.reading.design)
        self.plan = Plan(self.reading.design, *self._options)
        self._contents = self.model.basic_RVs + self.model.potentials

    @property
    def constants(self) -> dict[str, Any]:
        """The statistics that tell a saved fit how it was made."""
        return {
            "max_slope": float(self.plan.max_slope),
            "polytope": self.plan.method == "polytope",
            "ability_index": self.reading.ability_index,
        }

    @property
    def vars(self) -> list[Variable]:  # type: ignore[override]
        """The value variables. `pm.sample` asks for them first, so each run is checked here."""
        if (run := sampling_arguments()) is not None:
            self._prepare(run)
        return self._own_vars()

    def _own_vars(self) -> list[Variable]:
        own = (rv for rv in self.model.free_RVs if rv not in self.reading.left_out)
        return [self.model.rvs_to_values[rv] for rv in own]

    def _prepare(self, run: dict[str, Any]) -> None:
        """Refuse a run that cannot give fiducial draws, and forget any earlier one."""
        check_alone(run["step"], self._own_vars())
        check_arguments(run.pop("kwargs") | run, self.model, not self.reading.left_out)
        if self.reading.stale() or self._contents != self.model.basic_RVs + self.model.potentials:
            self._read()
        if run["trace"] is None:
            tune = self.default_tune_steps if run["tune"] is None else run["tune"]
            n_draws = int(run["chains"]) * int(tune + run["draws"])
            check_memory(self.model, run["var_names"], n_draws, self.reading.ability_names)
        self._draws_left, self._interrupted = 0, False

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget the last chain, and read the model again if its data have changed."""
        super().setup_chain(rng, tune, draws)
        # PyMC answers Ctrl-C by starting the run's next chain; end that one too. A chain that
        # ended early between two steps may instead have been ended by a callback.
        run = sampling_arguments()
        if run and self._draws_left and (self._interrupted or run["callback"] is None):
            raise KeyboardInterrupt
        if self.reading.stale():
            self._read()
        self._lengths, self._draws_left, self._draws = (tune, draws), tune + draws, None

    def step(self, point: Point) -> Draw:
        """Return the chain's next draw. It depends on `point` only in other steps' variables."""
        if self._draws is None:
            self._draws = self._run_chain(point)
        try:
            own, stats = next(self._draws)
        except KeyboardInterrupt:
            self._interrupted = True
            raise
        self._draws_left -= 1
        return point | own if self.reading.left_out else own, stats

    def _run_chain(self, start: Point) -> Iterator[Draw]:
        """Make draws in batches, which spreads Python's costs over many, and hand them out."""
        tune, draws = self._lengths
        names = {value.name for value in self._own_vars()}
        start = {name: value for name, value in start.items() if name in names}
        point_size = sum(value.size for value in start.values())
        sampling, writing = self.rng.spawn(2)
        chain = Chain(self.plan, sampling)
        _announce_wait(chain, draws)
        constants = self.constants
        blank = {
            name: np.full_like(value, np.nan) if value.dtype.kind == "f" else value.copy()
            for name, value in start.items()
        }
        most = _BATCH_VALUES // max(point_size * self.draw_abilities, self.plan.design.n_items)
        done, tried, states = 0, 0, []  # type: ignore[var-annotated]
        while True:
            sweeps, end = (1, tune) if done < tune else (chain.sweeps, tune + draws)
            size = max(1, min(end - done, chain.batch_size(sweeps), most))
            parameters, stats = chain.draw(size, self.draw_abilities, sweeps)
            parameters = with_stand_ins(self.reading.design, parameters, writing)
            values = self.reading.write(parameters, writing, states)
            rates = list(zip(*(column.tolist() for column in stats.values()), strict=True))
            # Dropping the draws beyond a support that the sampler cannot keep truncates the law.
            for k in np.flatnonzero(self.reading.inside(values)).tolist():
                point = blank | {name: batch[k, ...] for name, batch in values.items()}
                yield point, [dict(zip(stats, rates[k], strict=True), sweeps=sweeps, **constants)]
                done += 1
            if (tried := tried + size) > _MOST_TRIES * (done + 10):
                raise self.reading.outside_error(parameters, writing)

    def __getstate__(self) -> dict[str, Any]:
        """Leave a chain in progress behind; `setup_chain` starts a new one anyway."""
        return self.__dict__ | {"_draws": None}

    @staticmethod
    def _progressbar_config(n_chains: int = 1) -> tuple[list[SweepsColumn], dict[str, Any]]:
        return [SweepsColumn()], {"sweeps": [0] * n_chains}


def _announce_wait(chain: Chain, draws: int) -> None:
    seconds = draws * chain.sweeps * chain.sampler.cost / SECOND
    if seconds > _LONG_WAIT:
        _log.info(
            f"This chain needs {chain.sweeps} sweeps a draw, roughly {seconds:.0f} seconds in all. "
            "Fewer draws shorten that."
        )
