"""Taking a design's persons a few at a time, so that tables of their responses stay small."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pymc_fiducial.array_types import Bools, Ints
from pymc_fiducial.marginal.patterns import Patterns
from pymc_fiducial.model.design import Design

PERSONS_AT_ONCE = 4096


class Roster:
    """A design's responses, arranged by person.

    Parameters
    ----------
    design
        The responses.
    thresholds
        (item, threshold): which intercepts exist, if they come from other data.

    Attributes
    ----------
    answered : (person,) the number of each person's responses.
    """

    def __init__(self, design: Design, thresholds: Bools | None = None) -> None:
        self._design = design
        self._thresholds = design.thresholds if thresholds is None else thresholds
        self._cells = np.argsort(design.person, kind="stable")
        self.answered = np.bincount(design.person, minlength=design.n_persons)
        self._starts = np.cumsum(self.answered) - self.answered

    def __len__(self) -> int:
        return len(self.answered)

    def select(self, persons: Ints) -> Design:
        """Return the design of some persons, who may repeat."""
        design, counts = self._design, self.answered[persons]
        person = np.repeat(np.arange(len(persons)), counts)
        shifts = self._starts[persons] - (np.cumsum(counts) - counts)
        cells = self._cells[np.arange(len(person)) + shifts[person]]
        labels = design.labels._replace(persons=range(len(persons)))
        item, response = design.item[cells], design.response[cells]
        return replace(design, person=person, item=item, response=response, labels=labels)

    def groups(self, order: Ints | None = None) -> Iterator[tuple[Ints, Patterns]]:
        """Yield all persons, group by group in `order`, with their response patterns."""
        order = np.arange(len(self)) if order is None else order
        for start in range(0, len(order), PERSONS_AT_ONCE):
            persons = order[start : start + PERSONS_AT_ONCE]
            yield persons, Patterns(self.select(persons), self._thresholds)
