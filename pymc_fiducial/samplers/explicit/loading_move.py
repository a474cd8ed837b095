"""A move of one slope on a weak factor that carries the abilities with it, beside the joint move.

A steep item sorts the abilities on such a factor, and those then keep it steep. So the move draws
each **latent response**, the logit plus logistic noise, and holds that still in units of its SD.
As the slope changes, a person's ability and noise turn into each other; were both normal, given
the other items, no person would resist. Persons in a basis keep their abilities.

The **spread** is an ability's SD given the other items. It and their means depend on nothing that
the move changes, so they need only be rough.
"""

import math

from pymc_fiducial.compiled.lanes import as_lanes, broadcast, log, precise_total, where_positive
from pymc_fiducial.compiled.matrices import clear, copy
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import fill_uniform, normal, uniform
from pymc_fiducial.samplers.explicit.arrays import Layout, State, Work
from pymc_fiducial.samplers.explicit.bases import add_basis_terms
from pymc_fiducial.samplers.explicit.cells import logistic_cell
from pymc_fiducial.samplers.explicit.item_move import log_likelihood
from pymc_fiducial.samplers.explicit.joint_move import BEND, FORCE, VALUE, Joint, add_forces
from pymc_fiducial.samplers.explicit.support import in_support

#: Of ``joint.latent``: 1 for who is carried, their mean given the other items, the rest of their
#: logit and their latent response, both over the item's stretch, and what lies across that.
CARRIED, MEAN, REST, RESPONSE, ACROSS = range(5)
_WEAK = (
    0.75  # the least spread; with less, the other items hold the abilities and nothing is gained
)
_PINNING = 0.5  # the ability's share of a latent response's variance from which it is always tried
_STEPS, _STEP, _LONGEST_STEP = 3, 4.0, 0.6  # in the angle; the second over the root of the persons


@kernel
def update_loadings(layout: Layout, state: State, work: Work, joint: Joint) -> None:
    """Move each slope on a weak factor, with a chance that rises as its item pins the abilities."""
    _tabulate(layout, state, work, joint)
    for term, feature in enumerate(layout.term_feature):
        if feature:
            own = _weight(layout, state, layout.term_column[term]) * state.values[term] ** 2
            spread = (1.0 + work.mix[feature] - own) ** -0.5
            if spread > _WEAK and uniform(state.random) < _chance(state.values[term] * spread):
                _move(layout, state, work, joint, term, spread)
                _tabulate(layout, state, work, joint)


@inline
def _chance(slope: float) -> float:
    return min(1.0, (slope**2 / (BEND**2 + slope**2) / _PINNING) ** 3)


@kernel
def _tabulate(layout: Layout, state: State, work: Work, joint: Joint) -> None:
    """Give `add_forces` the values, and put each factor's mean information in ``work.mix``."""
    clear(work.mix)
    for column in range(len(layout.column_item)):
        weight = _weight(layout, state, column)
        for term in range(layout.term_start[column], layout.term_start[column + 1]):
            joint.items[VALUE, layout.term_feature[term], column] = state.values[term]
            work.mix[layout.term_feature[term]] += weight * state.values[term] ** 2


@kernel
def _weight(layout: Layout, state: State, column: int) -> float:
    """Return the mean of a response's variance given the abilities, as under a normal ogive."""
    first, variance = layout.term_start[column], BEND**2
    for term in range(first + 1, layout.term_start[column + 1]):
        variance += state.values[term] ** 2
    return math.exp(-0.5 * state.values[first] ** 2 / variance) / math.sqrt(math.tau * variance)


@inline
def _move(layout: Layout, state: State, work: Work, joint: Joint, term: int, spread: float) -> None:
    """Take a random walk in the angle whose tangent is the slope over `BEND`."""
    _find_means(layout, state, work, joint, term, spread)
    _draw_responses(layout, state, work, joint, term, spread)
    angle = math.atan(state.values[term] / BEND)
    density = _turn_to(layout, state, work, joint, term, spread, angle)
    step = min(_LONGEST_STEP, _STEP / math.sqrt(len(layout.positions)))
    for _ in range(_STEPS):
        proposal = angle + step * normal(state.random)
        proposed = _turn_to(layout, state, work, joint, term, spread, proposal)
        if math.log(uniform(state.random)) < proposed - density:
            angle, density = proposal, proposed
    _turn_to(layout, state, work, joint, term, spread, angle)


@inline
def _find_means(
    layout: Layout, state: State, work: Work, joint: Joint, term: int, spread: float
) -> None:
    """Estimate a factor's abilities by a scoring step from zero, and find who may be carried."""
    column, feature = layout.term_column[term], layout.term_feature[term]
    z, pull = as_lanes(state.features)[feature], as_lanes(joint.persons)[FORCE, feature - 1]
    signs = as_lanes(layout.column_signs)[layout.column_start[column] :]
    latent = as_lanes(joint.latent)
    copy(state.features[feature], work.proposals[feature])
    for k in range(len(z)):
        z[k] = pull[k] = broadcast(0.0)
    for other in range(len(layout.column_item)):
        if other != column and layout.block_features[other, feature]:
            add_forces(layout, state, work, joint, other)
    copy(work.proposals[feature], state.features[feature])

    for k in range(len(z)):
        latent[MEAN, k], latent[CARRIED, k] = spread**2 * pull[k], abs(signs[k])
    for slot, person in enumerate(state.slot_person):
        if layout.block_features[state.slot_column[slot], feature]:
            joint.latent[CARRIED, person] = 0.0


@inline
def _draw_responses(
    layout: Layout, state: State, work: Work, joint: Joint, term: int, spread: float
) -> None:
    """Draw the latent responses, and keep the item's values over its stretch in ``work.saved``."""
    column, latent, x = layout.term_column[term], as_lanes(joint.latent), as_lanes(state.features)
    signs = as_lanes(layout.column_signs)[layout.column_start[column] :]
    terms = range(layout.term_start[column], layout.term_start[column + 1])
    slope, z = state.values[term], x[layout.term_feature[term]]
    stretch, width = math.hypot(1.0, slope / BEND), math.hypot(BEND, slope * spread)
    for t in terms:
        work.saved[t] = state.values[t] / stretch * (t != term)
    fill_uniform(state.random, joint.latent[RESPONSE])
    for k in range(len(z)):
        rest, u = broadcast(0.0), latent[RESPONSE, k]
        for t in terms:
            rest += work.saved[t] * x[layout.term_feature[t], k]
        logit = stretch * rest + slope * z[k]
        given, opposite = logistic_cell(-signs[k], logit)[2], logistic_cell(signs[k], logit)[2]
        noise = signs[k] * log((1.0 - u + u * opposite) / max(u * given, 1e-30))
        latent[REST, k], latent[RESPONSE, k] = rest, (logit + noise) / stretch
        residual = (z[k] - latent[MEAN, k]) / spread
        latent[ACROSS, k] = (BEND * residual - slope * spread / BEND * noise) / width


@kernel
def _turn_to(
    layout: Layout, state: State, work: Work, joint: Joint, term: int, spread: float, angle: float
) -> float:
    """Set the item and the abilities for an angle, and return its log density."""
    column, feature = layout.term_column[term], layout.term_feature[term]
    first, end = layout.term_start[column], layout.term_start[column + 1]
    slope, stretch = BEND * math.tan(angle), 1.0 / math.cos(angle)
    for t in range(first, end):
        state.values[t] = slope if t == term else stretch * work.saved[t]
    if abs(angle) > 0.5 * math.pi or not in_support(layout, state, column, column + 1):
        return -math.inf

    latent, z = as_lanes(joint.latent), as_lanes(state.features)[feature]
    signs = as_lanes(layout.column_signs)[layout.column_start[column] :]
    width = math.hypot(BEND, slope * spread)
    along, across = slope * (spread / width) ** 2, spread * BEND / width
    persons, jacobian = broadcast(0.0), math.log(stretch / width)
    for k in range(len(z)):
        carried, mean = latent[CARRIED, k], latent[MEAN, k]
        own = stretch * (latent[RESPONSE, k] - latent[REST, k])
        moved = mean + along * (own - slope * mean) + across * latent[ACROSS, k]
        z[k] = where_positive(carried, moved, z[k])
        # A carried person has the density of their noise, and any other that of their response.
        logit = stretch * latent[REST, k] + slope * z[k]
        signed = where_positive(carried, -abs(own - slope * z[k]), logit)
        linear, divisor, _ = logistic_cell(where_positive(carried, 1.0, signs[k]), signed)
        persons += linear - (1.0 + carried) * log(divisor)
        persons += carried * (jacobian - 0.5 * z[k] * z[k])

    result = precise_total(persons) + (end - first + 1) * math.log(stretch)
    result += add_basis_terms(layout, state, column, work.gradient[:0], work.hessian)
    for other in range(len(layout.column_item)):
        if other != column and layout.block_features[other, feature]:
            result += log_likelihood(layout, state, work, other, False)
    return float(result + math.log(_chance(slope * spread)))
