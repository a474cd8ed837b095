"""Tests in which earlier responses decide what a person is asked. Each blanks a complete table."""

import numpy as np


def two_stage(table, rng):
    """The score on half of the items decides which half of the others a person is given."""
    quarter = np.arange(table.shape[1]) * 4 // table.shape[1]
    high = table[:, quarter < 2].mean(axis=1, keepdims=True) > 0.5
    return np.where((quarter < 2) | ((quarter == 2) == high), table, np.nan)


def up_and_down(table, rng):
    """Half of the items, with a step to harder ones after a success and back after a failure."""
    n_persons, n_items = table.shape
    rank, level = np.argsort(np.argsort(-table.mean(axis=0))), np.full(n_persons, n_items / 2)
    seen, persons = np.full(table.shape, np.nan), np.arange(n_persons)
    for step in range(n_items // 2):
        distance = np.abs(rank - level[:, None]) + rng.uniform(0, n_items / 5, table.shape)
        item = np.argmin(distance + n_items * 9 * np.isfinite(seen), axis=1)
        seen[persons, item] = table[persons, item]
        level += (table[persons, item] - 0.5) * n_items / (step + 2)
    return seen
