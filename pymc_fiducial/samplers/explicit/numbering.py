"""Translating a design's parameters into the explicit sampler's values and columns, and back."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters, Rows
from pymc_fiducial.samplers.explicit.arrays import LOGISTIC, Draws
from pymc_fiducial.samplers.explicit.families import KERNELS
from pymc_fiducial.samplers.explicit.population_setup import covariate_scales
from pymc_fiducial.samplers.start import whitening


class Numbering:
    """Where each of a design's parameters is among the sampler's values.

    The law does not depend on the parameters' form, so two kinds take a handier one. A regression
    is one item whose shared "slopes" are on its predictors, made orthogonal. A nominal category is
    set against the one before it, as in partial credit.
    """

    def __init__(self, design: Design) -> None:
        self.design, responses, spec, rows = design, design.responses, design.spec, design.spec.map
        self.whitening = None if responses.predictors is None else whitening(responses)
        if self.whitening is not None:
            free = np.arange(len(self.whitening) + 1)[None] < len(self.whitening)
            offset = ~free * float(responses.offset is not None)
            marks = Rows.of(rows.free_intercepts, free)
            untied = marks._replace(slopes=free & False)
            rows = rows.from_patterns(Rows.of(rows.fixed_intercepts, offset), marks, untied)
            rows = replace(rows, shared=~rows.shared)
        entries, multiples = replace(spec, map=rows).logit_entries
        #: (item,): its kernel, and a number for that and its length if its columns are coupled.
        self.kinds = np.array([KERNELS[family.name] for family in spec.families])
        lengths = spec.has_logit.sum(axis=1) * (self.kinds != LOGISTIC)
        self.formats = np.unique(lengths * len(KERNELS) + self.kinds, return_inverse=True)[1]

        #: Items with the same effect, format and pattern become neighbours, so moves can join them.
        effects = rows.random * np.arange(1, rows.size + 1)
        effect = (abs(rows.weights) @ effects)[rows.entries.intercepts].max(axis=1)
        self.order = np.lexsort([*rows.loads.T, self.formats, effect])
        kinds = np.where(rows.random, 2, rows.shared)
        #: (value,): the parameter of each value that is not fixed.
        self.parameters = np.lexsort([np.argsort(self.order)[rows.owners] * (kinds == 0), kinds])
        self.value_start = np.searchsorted(kinds[self.parameters], [1, 2, 3])
        self.sizes, self.n_free = rows.n_own[self.order], rows.size

        fixed, leading = np.nan_to_num(rows.fixed.join()), rows.leading.join()
        self._steps: list[tuple[Ints, Ints]] = []
        for form in (form for form in spec.formats if form.family.nominal):
            fixed[entries[form.logits[1:]]] = np.diff(fixed[entries[form.logits]], axis=0)
            self._steps += pairwise(x[x >= 0] for x in leading[entries[form.logits]])
        marked = fixed != 0
        marked[entries[:, 0]] |= (leading[entries[:, 0]] < 0) & (design.n_factors > 0)
        self.fixed = fixed[marked]
        ones = sparse.eye_array(len(fixed), format="csr")[:, marked]
        #: (entry, value): every entry of the items' rows as a sum of values.
        self.weights = sparse.hstack([rows.weights[:, self.parameters], ones], "csr")

        logits = spec.logit_numbers[self.order][spec.has_logit[self.order]]
        self.column_item = spec.logit_item[logits]
        #: (item, threshold and any guess): each one's column, or -1.
        self.columns = np.r_[np.argsort(logits), -1][spec.logit_numbers]
        #: (column, feature): the entry of its intercept and of each slope, and its multiple.
        self.entries, self.multiples = entries[logits], multiples[logits]
        #: (column * feature, value): the weights of the terms.
        self.terms = sparse.diags_array(self.multiples.ravel()) @ self.weights[self.entries.ravel()]
        self.terms.eliminate_zeros()
        self.terms.sort_indices()

    def values(self, parameters: Parameters) -> Floats:
        """Return the sampler's values for one set of parameters."""
        free = self.design.spec.pack(parameters)[: self.n_free]
        free = free if self.whitening is None else np.linalg.solve(self.whitening, free)
        for earlier, later in reversed(self._steps):
            free[later] -= free[earlier]
        return np.r_[free[self.parameters], self.fixed]

    def vectors(self, draws: Draws) -> Floats:
        """Turn what a kernel recorded into the vectors of `ModelSpec.pack`."""
        if self.whitening is not None:
            return np.einsum("dv,pv->dp", draws.values, self.whitening)
        population, none = self.design.spec.population, np.empty(0)
        means, regression = np.split(draws.regression, [population.n_groups], axis=1)
        correlation = draws.covariance[:, population.reference or 0]
        regression = regression / covariate_scales(self.design)
        moments = Parameters(
            none, none, correlation, none, None, means, draws.covariance, regression
        )
        spread = draws.effect_sd[:, None][:, : int(self.design.spec.map.random.any())]
        values = draws.values[:, np.argsort(self.parameters)]
        for earlier, later in self._steps:
            values[:, later] += values[:, earlier]
        return np.hstack([values, population.pack(moments), spread])
