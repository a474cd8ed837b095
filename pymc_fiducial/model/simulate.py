"""Drawing responses from the model."""

import numpy as np

from pymc_fiducial.array_types import Ints
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import cell_probabilities


def simulate_responses(design: Design, parameters: Parameters, rng: np.random.Generator) -> Ints:
    """Draw a (cell,) category position for every cell of an item response model's `design`.

    `parameters` is one value, without leading axes. New abilities are drawn if it has none.
    """
    levels = 1 - rng.random(len(design.responses))
    if parameters.abilities is None:
        abilities = design.spec.population.simulate(design.n_persons, parameters, rng)
        parameters = parameters._replace(abilities=abilities)
    category = np.empty(len(levels), np.intp)
    for form, cells, own, probabilities in cell_probabilities(design, parameters):
        passed, above = np.zeros(len(own), np.intp), 0.0
        for chance in probabilities[:0:-1]:
            above = above + chance
            passed += levels[cells] <= above
        category[cells] = form.categories.take(passed * len(form.items) + own)
    return category
