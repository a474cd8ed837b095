"""Deciding who the persons are, where the likelihood cannot tell them from the items."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pymc as pm

from pymc_fiducial.graph.bambi import GROUP_DIM, is_bambi
from pymc_fiducial.graph.coords import observed_dim
from pymc_fiducial.graph.crossing import Layout, find_layouts
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import sources
from pymc_fiducial.graph.outcomes import Likelihood
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.graph.variables import FreeVariable

#: A standard normal variable with more levels than this is taken for a population.
MOST_LEVELS = 30
#: How many times as long one side must be, if only sizes and signs tell the sides apart.
_FAR_MORE = 3
_PERSON = re.compile(
    "abilit(y|ies)|people|(theta|skill|person|student|pupil|subj(ect)?|participant|respondent"
    "|examinee|candidate|player|patient|user|legislator|voter|id)s?"
)
_ITEM = re.compile("difficult(y|ies)|easiness|(item|question|task|problem|stimul(us|i)|bill)s?")


def find_persons(
    model: pm.Model,
    likelihood: Likelihood,
    variables: Sequence[FreeVariable],
    tracer: Tracer,
    ability: Sequence[str],
) -> tuple[Layout | None, Layout | None]:
    """Return the layout of the abilities, and that of a random effect crossed with them."""
    named = [_resolve(model, name, variables) for name in ability]
    population = partial(_is_population, model, bool(named))
    layouts = find_layouts(likelihood, variables, tracer, named, population)
    if named or not layouts or not layouts[0].is_additive:
        return next(iter(layouts), None), None
    if is_bambi(model):  # its formula says which terms are populations
        layouts = [x for x in layouts if any(GROUP_DIM in str(dim) for dim in x.variable.dims)]
    sides = [x for x in layouts if population(x) or _in_rows(x) or not _repeats(x)]
    learned = [x for x in sides if x.has_learned_scale]
    if len(learned) > 1 and sides[0] in learned:
        return _crossed(model, learned)
    if len(sides) > 1:
        return _decide(model, sides), None
    for side in sides:
        varied = len({str(side.split(logits[0])[1].values()) for logits in side.sample}) > 1
        ordinal = likelihood.positions.shape[1] > 1
        if population(side) or varied or ordinal or side.n_persons > len(side.examples):
            return replace(side, of_persons=_dims(model, side) + _names(model, side) >= 0), None
    return None, None


def _resolve(model: pm.Model, name: str, variables: Sequence[FreeVariable]) -> FreeVariable:
    """Find the variable that has this name or dimension, or the widest one beneath a name."""
    by_rv = {v.rv: v for v in variables}
    found = [v for v in variables if {name, name + GROUP_DIM} & {*v.dims}]
    if name in model.named_vars:
        found = [by_rv[rv] for rv in sources([model[name]], set(model.basic_RVs)) if rv in by_rv]
    if not found:
        raise UnsupportedModelError(
            f"ability= names `{name}`, but the free variables in the logits are "
            f"{quoted(v.name for v in variables)}. Name one, or a Deterministic made from it."
        )
    return max(found, key=lambda variable: variable.size)


def _is_population(model: pm.Model, named: bool, layout: Layout) -> bool:
    """Say whether a variable is a sample of persons by more than its place in the logits."""
    if named or layout.has_learned_scale or _dims(model, layout) + _names(model, layout) > 0:
        return True
    return layout.n_persons > MOST_LEVELS and layout.variable.is_standard


def _repeats(layout: Layout) -> bool:
    """Say whether a level meets an item several times on average, as in a regression's cells."""
    rows = layout.likelihood.cells[0]
    cells = layout.person[rows].astype(np.int64) * len(layout.examples) + layout.item[rows]
    return len(cells) >= 2 * int(np.count_nonzero(np.diff(np.sort(cells), prepend=-1)))


def _crossed(model: pm.Model, learned: list[Layout]) -> tuple[Layout, Layout]:
    """Order two random effects. Their law is the same either way, but only one side is scored."""
    if len(learned) > 2:
        raise UnsupportedModelError(
            f"The model has the random effects {', '.join(x.names for x in learned)}, and the "
            "method covers at most two. Give the others fixed priors, or name one as in "
            f'`ability="{_shown(model, learned[0])}"`, which makes all others free parameters.'
        )
    first, second = sorted(learned, key=lambda x: -_dims(model, x) - _names(model, x))
    return first, second


def _decide(model: pm.Model, sides: list[Layout]) -> Layout | None:
    """Choose the persons if the evidence agrees. The user's words outvote one other cue."""
    cues: dict[str, Callable[[Layout], float]] = {
        "the dims": partial(_dims, model),
        "the names": partial(_names, model),
        "the table's rows": _in_rows,
        "the sizes": lambda layout: layout.n_persons,
        "the priors": _prior,
    }
    votes = {}
    for cue, score in cues.items():
        scores = list(map(score, sides))
        if scores.count(max(scores)) == 1:
            votes[cue] = sides[scores.index(max(scores))]
    worded = [votes[cue] for cue in ("the dims", "the names") if cue in votes]
    for side in sides:
        backers = [cue for cue in votes if votes[cue] is side]
        outvotes = set(worded) == {side} and len(backers) > 1
        sure = {*backers} - {"the sizes", "the priors"} or _suffices(side, sides, backers)
        if backers and len(votes) - len(backers) <= outvotes and sure:
            return side
    if not worded and all(_repeats(x) and not x.has_learned_scale for x in sides):
        return None
    found = "; ".join(
        f"`{_shown(model, x)}` has {x.n_persons:,} values and "
        + (
            "is not normal, as abilities must be"
            if not x.variable.is_normal
            else "is backed by " + (", ".join(cue for cue in votes if votes[cue] is x) or "nothing")
        )
        + ", and is subtracted" * (_sign(x) < 0)
        for x in sides
    )
    inner = ", model=model" * is_bambi(model)
    calls = " or ".join(
        f"`{'model.fit' if inner else 'pm.sample'}"
        f'(step=pf.FiducialStep(ability="{_shown(model, x)}"{inner}))`'
        for x in sides
        if x.variable.is_normal
    )
    raise UnsupportedModelError(
        "Persons and items are interchangeable in this model, and it does not settle which "
        f"variable holds the abilities: {found}. "
        + (f"Name it: {calls}." if calls else "Give the abilities a pm.Normal prior.")
    )


def _suffices(side: Layout, sides: list[Layout], backers: list[str]) -> bool:
    """Say whether sizes and priors settle it. They also fit a few persons' many items.

    So they never make persons of what is subtracted, as difficulties are. Sizes alone need a far
    shorter side that is subtracted, or hierarchical difficulties.
    """
    other = next(x for x in sides if x is not side)
    if _sign(side) < 0 < _sign(other):
        return False
    node = other.variable.rv.owner
    learned_mean = sources(node.op.dist_params(node)[:1], other.variable.parents)
    if "the priors" in backers or (side.variable.is_standard and learned_mean):
        return True
    return _sign(other) < 0 < _sign(side) and side.n_persons >= _FAR_MORE * other.n_persons


def _sign(layout: Layout) -> float:
    """Return a number that is negative if the variable is subtracted in the logits."""
    slopes = layout.split(layout.sample[0][0])[1]
    return sum(x for slope in slopes.values() for x in slope.values())


def _own_names(model: pm.Model, layout: Layout) -> list[str]:
    """List the variable's name, and those of the Deterministics that only shift or stretch it."""
    variable, names = layout.variable, []
    for derived in model.deterministics:
        inputs = sources([derived], set(model.basic_RVs))
        if variable.rv in inputs and all(x is variable.rv or not x.ndim for x in inputs):
            names.append(str(derived.name))
    return [variable.name, *names[:1]]


def _shown(model: pm.Model, layout: Layout) -> str:
    return _own_names(model, layout)[-1]


def _meaning(names: Iterable[object]) -> int:
    """Return 1 if the words of some names are about persons, -1 if about items, and else 0."""
    words = [x.lower() for name in names for x in re.findall("[A-Z]?[a-z]+|[A-Z]+", str(name))]
    item = any(map(_ITEM.fullmatch, words))
    return any(_PERSON.fullmatch(x) for x in words if x != "id" or not item) - item


def _names(model: pm.Model, layout: Layout) -> int:
    return _meaning(_own_names(model, layout))


def _dims(model: pm.Model, layout: Layout) -> int:
    """Read the variable's dimension, the responses' along it, and the name of its index."""
    dims = [layout.variable.dims[layout.axes[layout.variable]]]
    dims.append(observed_dim(model, layout, layout.person, layout.n_persons))
    data = {x.name: x.get_value(borrow=True) for x in model.data_vars}
    return _meaning(dims + [name for name, x in data.items() if np.array_equal(x, layout.person)])


def _in_rows(layout: Layout) -> bool:
    """Say whether the responses are a table, or imputed from one, with a level in each row."""
    outcomes, n = layout.likelihood.outcomes, layout.n_persons
    shape = outcomes[0].link.shape
    if len(shape) == 1 and any(x.values is None for x in outcomes):
        return bool((np.diff(layout.person[outcomes[0].rows]) >= 0).all())
    if len(shape) != 2 or shape[0] != n:
        return False
    return bool((np.arange(n) == layout.person[outcomes[0].rows].reshape(n, -1).T).all())


def _prior(layout: Layout) -> int:
    """Rank a prior. Hierarchical difficulties look just like abilities with a learned scale."""
    variable = layout.variable
    if not variable.is_normal:
        return 0
    return 1 + bool(variable.is_standard or variable.parents or layout.has_learned_scale)
