"""The arrays of the explicit sampler.

Every model is a set of **columns**, one for each logit of each item. A graded logistic response
is a 1 in the column below its category and a 0 in the column above, since

    F(a) - F(b) = F(a) F(-b) (1 - exp(b - a)).

Other families' likelihoods do not split like this, so their columns are **coupled**. A response
has a cell in each, signed by how far its category lies above (+) or below (-) the threshold.

A column's logit is a sum of **terms**, each a weight times a **value** times a **feature**.
Feature 0 is the constant; the abilities and the persons' covariates, or a regression's predictors
and offset, follow. Values come in **blocks** that one move updates: each item's own, all the shared
ones, and each random effect. Fixed values come last. A basis has a **slot** for each own value,
numbered as those are, and then one for each column of the border.

Cells lie in **packs** of sixteen, twice over: column by column for the item moves, and by
**tiles** of sixteen persons for the ability move. A sign of 0 is
padding. A dense layout gives every person a place in every column; a sparse one lists the cells.
"""

from typing import NamedTuple

from numpy import ndarray

from pymc_fiducial.compiled.options import inline


class Layout(NamedTuple):
    """The model and data, which no move changes. ``*_start`` arrays delimit ranges."""

    term_start: ndarray  # (column + 1,)
    slope_start: ndarray  # (column,): its first term after those of its intercept
    term_column: ndarray  # (term,)
    term_feature: ndarray  # (term,), rising within a column
    term_value: ndarray  # (term,)
    term_weight: ndarray  # (term,)
    value_start: ndarray  # (3,): the first value that is SHARED, RANDOM and FIXED
    is_guess: ndarray  # (value,): whether it is the logit of a guess
    column_item: ndarray  # (column,)
    kind: ndarray  # (column,): of its family, as listed below
    unit: ndarray  # (column, 2): the range of the columns that are coupled with it
    ordered: ndarray  # (column,): whether its intercept must exceed the next one's
    column_block: ndarray  # (column, 2): the range of its item's own values
    moving: ndarray  # (1,): whether the border's entries depend on the values
    between: ndarray  # (column,): responses in the category between it and the next column
    block_columns: ndarray  # (block, 2)
    block_values: ndarray  # (block, 2)
    block_features: ndarray  # (block, feature): which its columns use

    column_start: ndarray  # (column + 1,), in packs
    column_signs: ndarray  # lanes (pack,)
    column_persons: ndarray  # like column_signs; empty if dense
    tile_start: ndarray  # (tile + 1,), in packs
    tile_signs: ndarray  # lanes (pack,)
    tile_columns: ndarray  # like tile_signs; empty if dense
    run_start: ndarray  # (tile or 1, run + 1): in a tile, the packs of columns that are alike
    run_column: ndarray  # (run,): one of those
    run_factors: ndarray  # (run, factor + 1): how many factors they load on, and which
    positions: ndarray  # (person,): where each of the user's persons is kept

    max_slope: ndarray  # (1,)
    slope_unit: ndarray  # (column,): its bound, over `max_slope`
    bounded_end: ndarray  # (column,): sums of its slopes and those up to here have that bound
    limit_start: ndarray  # (column + 1,): limits on a weighted sum of values, over a divisor
    limit_values: ndarray  # (limit, summand)
    limit_weights: ndarray  # (limit, summand)
    limit_divisor: ndarray  # (limit,): a value, or -1 for none
    limit_range: ndarray  # (limit, 2)

    parents: ndarray  # (factor, factor + 1): features that the frame move may add to a factor
    scalable: ndarray  # (factor,): whether the frame move may stretch it
    lkj_eta: ndarray  # (1,); 0 for uncorrelated factors

    person_group: ndarray  # (person,)
    in_reference: ndarray  # lanes (tile,): 1 or 0
    group_start: ndarray  # (group + 1,)
    group_persons: ndarray  # (person,)
    reference: ndarray  # (1,): a group, or -1
    full_covariance: ndarray  # (1,)
    population_columns: ndarray  # (group, factor, feature): in the border, or -1
    regressors: ndarray  # (group, 1 + covariate): numbers of its mean, or -1, and theirs
    grams: ndarray  # (group, 1 + covariate, 1 + covariate)
    effect_mean: ndarray  # (1,): a value that enters wherever the random effects do, or -1


SHARED, RANDOM, FIXED = range(3)
LOGISTIC, PROBIT, GUESSING, ADJACENT = range(4)

#: A cell as a row of the basis matrix: its column, sign and person.
type Face = tuple[int, int, int]


class State(NamedTuple):
    """What a chain carries from one sweep to the next."""

    values: ndarray  # (value,)
    features: ndarray  # lanes (feature, tile); zero past the last person
    covariance: ndarray  # (group, factor, factor)
    correlation: ndarray  # (factor, factor): a view of the reference's covariance
    regression: ndarray  # (group + covariate, factor): the means, then the coefficients
    effect_sd: ndarray  # (1,)
    slot_column: ndarray  # (slot,)
    slot_person: ndarray  # (slot,)
    slot_sign: ndarray  # (slot,)
    duals: ndarray  # (slot, block size): the inverse of each basis matrix, transposed
    extras: ndarray  # (item + 1,): how many border slots it fills, and last all items together
    extra_slots: ndarray  # (item + 1, border): which, in order
    held: ndarray  # (feature, slot): each slot's features, if there is a border
    inverse: ndarray  # (border, border), of the Schur complement
    log_determinant: ndarray  # (1,)
    row: ndarray  # (border,); this and the next four are scratch space
    nonzero: ndarray  # (border + 1,): the places of its entries, and last their number
    direction: ndarray  # (border,)
    overlaps: ndarray  # (border,)
    block_grams: ndarray  # (2, block size, block size)
    table: ndarray | None  # lanes (field, column, pack): scratch space, if columns are coupled
    random: ndarray  # (1,)
    tallies: ndarray  # (rate, 3): proposals accepted and made, and the latest rate


class Tuning(NamedTuple):
    """What warm-up sets, and the tallies that it goes by."""

    moves: ndarray  # (1,): a sum of the flags below
    sweeps: ndarray  # (1,): for each draw
    anchor: ndarray  # (column, factor): loadings that fix the axes of the next two
    curvature: ndarray  # lanes (tile, factor, factor): of each person's log density, on average
    curvature_root: ndarray  # its Cholesky factor
    learning_rate: ndarray  # (1,): the weight of this sweep in `curvature`; 0 after warm-up
    item_share: ndarray  # (1,): the chance that a block's values get their own moves in a sweep
    persistence: ndarray  # (block,): of the Newton proposal; below 0 it overshoots
    exchanges: ndarray  # (block,): mean number of basis moves in a sweep
    slices: ndarray  # (block,): mean number of slice moves in a sweep
    tilts: ndarray  # (factor,): how many in a sweep; none for uncorrelated factors
    tilt_steps: ndarray  # (factor,)
    accepted: ndarray  # (block,): Newton proposals accepted so far


ABILITIES, BASES, ITEMS, SLICES, FRAME, JOINT, TILTS, POPULATION = 1, 2, 4, 8, 16, 32, 64, 256
LOADINGS = 512
BASIC_MOVES = ABILITIES | BASES | ITEMS | SLICES | FRAME | TILTS | POPULATION
#: Also accept whatever raises the density. This finds the mode at the start of warm-up.
GREEDY = 128


class Work(NamedTuple):
    """Scratch space, in which no move leaves anything for another."""

    rows: ndarray  # (feature,); this and the next seven are for `add_cells` and `add_coupled`
    places: ndarray  # (feature,)
    targets: ndarray  # (feature,)
    terms: ndarray  # (feature,)
    multipliers: ndarray  # lanes (feature,)
    logits: ndarray  # lanes (pack,)
    lane_gradient: ndarray  # lanes (size,), for the largest block or the frame
    lane_hessian: ndarray  # lanes (size, size)
    opposite: ndarray  # lanes (pack,): the probabilities of the responses not given

    means: ndarray  # lanes (1 + factor, tile): zeros, then each person's means
    precisions: ndarray  # lanes (factor, factor, tile or 1)
    group_precisions: ndarray  # (group, factor, factor)
    shifts: ndarray  # (regressor * factor,)
    information: ndarray  # (regressor * factor, regressor * factor)

    table: ndarray  # (column, feature): the values by feature, for the ability move
    coefficients: ndarray  # lanes (feature, pack)
    noise: ndarray  # lanes (2 * factor + 1,)
    lane_step: ndarray  # lanes (factor,)
    proposals: ndarray  # like State.features
    margins: ndarray  # lanes (tile,)
    precision: ndarray  # (factor, factor)
    axes: ndarray  # (factor, factor)
    turned: ndarray  # lanes (factor,)
    first_slot: ndarray  # (person,); -1 between uses
    next_slot: ndarray  # (slot,)

    gathered: ndarray  # lanes (feature, pack), for the item moves
    cumulative: ndarray  # lanes (pack,)
    gradient: ndarray  # (size,)
    hessian: ndarray  # (size, size)
    step: ndarray  # (size,)
    saved: ndarray  # (value,)
    trial: ndarray  # (value,)

    mix: ndarray  # (feature,), for the frame and the tilts
    gram: ndarray  # (feature, feature)
    matrices: ndarray  # (2, factor, factor)


ABILITY_RATE, BASIS_RATE, ITEM_RATE = range(3)


@inline
def tally(state: State, rate: int, accepted: float, made: float) -> None:
    """Count proposals toward an acceptance rate."""
    state.tallies[rate, 0] += accepted
    state.tallies[rate, 1] += made


class Draws(NamedTuple):
    """Where a call records its draws."""

    values: ndarray  # (draw, value)
    covariance: ndarray  # (draw, group, factor, factor)
    regression: ndarray  # (draw, group + covariate, factor)
    effect_sd: ndarray  # (draw,)
    abilities: ndarray  # (draw, person, factor), or no draws if they are not wanted
    acceptance: ndarray  # (draw, rate)
