"""Drawing responses from the model."""

import numpy as np

from pymc_fiducial.array_types import Ints
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters


def simulate_responses(design: Design, parameters: Parameters, rng: np.random.Generator) -> Ints:
    """Draw a (cell,) category position for every cell of an item response model's `design`.

    `parameters` is one value, without leading axes. New abilities are drawn if it has none.
    """
    spec, person, item = design.spec, design.responses.person, design.responses.item
    levels = 1 - rng.random(len(item))
    abilities = parameters.abilities
    if abilities is None:
        abilities = spec.population.simulate(design.n_persons, parameters, rng)
    effects = np.zeros(len(item))
    for slopes, ability in zip(parameters.slopes.T, abilities.T, strict=True):
        effects += slopes[item] * ability[person]

    category = np.empty(len(item), np.intp)
    for form in spec.formats:
        place = np.full(spec.n_items, -1)
        place[form.items] = np.arange(len(form.items))
        cells = slice(None) if place.min() >= 0 else np.flatnonzero(place[item] >= 0)
        own = place[item[cells]]
        logits = parameters.intercepts[form.items, form.thresholds].take(own, axis=1)
        passed, above = np.zeros(len(own), np.intp), 0.0
        for chance in form.family.probabilities(logits + effects[cells])[:0:-1]:
            above = above + chance
            passed += levels[cells] <= above
        category[cells] = form.categories.take(passed * len(form.items) + own)
    return category
