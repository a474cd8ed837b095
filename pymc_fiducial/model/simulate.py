"""Drawing responses from the model."""

import numpy as np

from pymc_fiducial.array_types import Ints
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import cell_logits


def simulate_responses(design: Design, parameters: Parameters, rng: np.random.Generator) -> Ints:
    """Draw a (cell,) category position for every cell of an item response model's `design`.

    `parameters` is one value, without leading axes. New abilities are drawn if it has none.
    """
    levels = 1 - rng.random(len(design.responses))
    if parameters.abilities is None:
        normals = rng.standard_normal((design.n_persons, design.n_factors))
        abilities = design.spec.population.place(normals, design.responses, parameters)
        parameters = parameters._replace(abilities=abilities)
    category = np.empty(len(levels), np.intp)
    for form, cells, own, logits in cell_logits(design, parameters):
        category[cells] = form.categories[form.family.draw(logits, levels[cells]), own]
    return category
