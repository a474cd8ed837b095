"""One chain of the polytope Gibbs sampler, which draws from the uniform-vertex law."""

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Ints
from pymc_fiducial.compiled.random import seed_state
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import CumulativeLogit
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import Feature
from pymc_fiducial.samplers.polytope.cutting import MAX_DIMENSION, HalfSpaces, allocate
from pymc_fiducial.samplers.polytope.gibbs import Persons, Record, run
from pymc_fiducial.samplers.polytope.vertices import run_with_room
from pymc_fiducial.samplers.protocol import OVERHEAD, Batch, Sampler

SUPPORTS = frozenset({CumulativeLogit.name, Feature.FACTORS})
#: Vertices come from cutting the box, so they are exact to about 1e-16 times its size.
LARGEST_BOX = 1e6


class PolytopeSampler(Sampler):
    """A chain whose state is every ability and logistic variate, with a polytope for each item.

    Parameters
    ----------
    design : Design
        One that passes `check`.
    start : Parameters
        A point with abilities. The first polytopes contain it, or its nearest point in the box.
    rng : numpy.random.Generator
        The source of all randomness.
    max_slope : float
        Half the side of the box that holds each item's intercept and slopes.
    """

    @staticmethod
    def check(design: Design) -> None:
        """Raise a ValueError if the sampler does not cover this model."""
        subject = 'method="polytope"'
        advice = (
            "It is for binary items with free slopes on uncorrelated factors. Use the default, "
            'method="vertex".'
        )
        design.spec.require(SUPPORTS, subject, advice)
        if (reason := _too_large(design)) is not None:
            raise ValueError(f"{subject} does not cover {reason}. {advice}")

    def __init__(
        self, design: Design, start: Parameters, rng: np.random.Generator, max_slope: float
    ) -> None:
        responses = design.responses
        if not 0 < max_slope <= LARGEST_BOX:
            raise ValueError(
                f'method="polytope" needs a max_slope above 0 and at most {LARGEST_BOX:g} for its '
                f"box, not {max_slope!r}."
            )
        assert start.abilities is not None
        axis = np.cumsum(design.spec.map.free, axis=1) * design.spec.map.free
        by_item = np.lexsort((responses.person, responses.item))
        by_person = np.lexsort((responses.item, responses.person))
        self._planes = _half_spaces_around(design, start, by_item, axis, max_slope, rng)
        self._persons = Persons(
            start=_starts(responses.person, design.n_persons),
            item=responses.item[by_person].astype(np.int64),
            plane=np.argsort(by_item)[by_person].astype(np.int64),
            axis=np.ascontiguousarray(axis, np.int64),
            abilities=np.array(start.abilities, float, order="C"),
            random=seed_state(rng),
            gaps=np.zeros((design.n_items + 2, 2)),
            step=np.zeros((2, MAX_DIMENSION)),
        )
        self._width = self._planes.normals.shape[1]
        self._polytopes = allocate(design.n_items, self._width, 8 * 2**self._width)
        self.cost = _cost(design)

    def tune(self, n_sweeps: int) -> None:
        """Pass over all persons `n_sweeps` times."""
        self._run(0, n_sweeps, abilities=False)

    def follow(self, pilot: "PolytopeSampler") -> None:
        """Come in from the start; there is no tuning to take over."""
        self.tune(40)

    def draw(self, n_draws: int, sweeps: int, abilities: bool) -> Batch:
        """Pick a vertex of every polytope for each draw, and report the share on the box."""
        record = self._run(n_draws, sweeps if n_draws else 0, abilities)
        item, factor = np.nonzero(self._persons.axis)
        slopes = record.vertices[:, item, self._persons.axis[item, factor]]
        on_box = np.any(np.abs(record.vertices) == self._planes.box, axis=-1).mean(axis=-1)
        vectors = np.concatenate([record.vertices[..., 0], slopes], axis=-1)
        return vectors, record.abilities if abilities else None, {"on_box": on_box}

    def _run(self, n_draws: int, sweeps: int, abilities: bool) -> Record:
        planes, persons = self._planes, self._persons
        record = Record(
            sweeps=np.array([sweeps], np.int64),
            vertices=np.zeros((n_draws, len(planes.dimension), self._width)),
            abilities=np.zeros((n_draws if abilities else 0, *persons.abilities.shape)),
        )
        state = (planes.normals, planes.offsets, planes.suspect, persons.abilities, persons.random)
        self._polytopes = run_with_room(run, planes, self._polytopes, persons, record, state=state)
        return record


def _too_large(design: Design) -> str | None:
    """Name what exceeds one cell for each person and item, or the polytopes' dimensions."""
    cells = design.responses.person.astype(np.int64) * design.n_items + design.responses.item
    if len(np.unique(cells)) < len(cells):
        return "several responses of one person to one item"
    n_slopes = design.spec.map.free.sum(axis=1)
    if n_slopes.max() >= MAX_DIMENSION:
        return (
            f"items with more than {MAX_DIMENSION - 1} slopes (item "
            f"{design.spec.labels.items[n_slopes.argmax()]!r} has {n_slopes.max()})"
        )
    return None


def _half_spaces_around(
    design: Design,
    start: Parameters,
    order: Ints,
    axis: Ints,
    box: float,
    rng: np.random.Generator,
) -> HalfSpaces:
    """Draw half-spaces, for the cells in `order`, that all contain the start."""
    assert start.abilities is not None
    person, item = design.responses.person[order], design.responses.item[order]
    normals = np.zeros((len(order), axis.max(initial=0) + 1))
    points = np.zeros((design.n_items, normals.shape[1]))
    for factor, axes in enumerate(axis.T):
        normals[np.arange(len(order)), axes[item]] = start.abilities[person, factor]
        points[np.arange(design.n_items), axes] = start.slopes[:, factor]
    normals[:, 0], points[:, 0] = 1.0, start.intercepts[:, 0]
    normals *= 2.0 * design.responses.category[order, None] - 1.0
    heights = np.sum(normals * np.clip(points, -0.9 * box, 0.9 * box)[item], axis=1)
    log_share = special.log_expit(heights) - rng.standard_exponential(len(order))
    return HalfSpaces(
        normals=normals,
        offsets=log_share - np.log(-np.expm1(log_share)),
        suspect=np.zeros(len(order), bool),
        start=_starts(item, design.n_items),
        dimension=design.spec.map.free.sum(axis=1, dtype=np.int64) + 1,
        box=np.array([box], float),
    )


def _starts(owners: Ints, n_owners: int) -> Ints:
    return np.r_[0, np.cumsum(np.bincount(owners, minlength=n_owners))].astype(np.int64)


def _cost(design: Design) -> float:
    """Count the work on each cell's vertices, and on rebuilding a polytope for each facet."""
    q = design.spec.map.free.sum(axis=1) + 1
    cells = design.responses.counts.sum(axis=1)
    cut = 2.0**q * q**2 / 4  # a polytope has about as many vertices as a cube
    return float(np.sum(cells * (OVERHEAD + cut) + OVERHEAD * q**2 * cut))
