"""How often the check of forms stops a fit, and what it costs. No model is fitted.

python benchmarks/forms.py [--sets 100] [--persons 250 1000] [WORD ...]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from designs import design_from_table
from scipy import special

from pymc_fiducial.factors.form_gaps import check_forms

Rng = np.random.Generator


def answers(abilities: np.ndarray, n_items: int, rng: Rng) -> np.ndarray:
    """Simulate a complete table of new 2PL items."""
    slopes, difficulties = rng.uniform(0.7, 1.8, n_items), rng.normal(0, 0.8, n_items)
    chances = special.expit(slopes * (abilities[:, None] - difficulties))
    return 1.0 * (rng.random(chances.shape) < chances)


def forms(
    n: int,
    rng: Rng,
    gap: float,
    count: int = 2,
    common: int = 5,
    *,
    chained: bool = False,
    nested: bool = False,
    missing: float = 0.0,
    shares: tuple[float, ...] | None = None,
) -> np.ndarray:
    """Give each form 10 items of its own, and persons `gap` SD above those of the one before."""
    form = rng.choice(count, n, p=shares)[:, None]
    own = np.repeat(np.arange(nested, count), 10) == form
    links = np.repeat(np.arange(count - 1 if chained else 1), common)
    given = np.c_[(links == form) | (links == form - 1) | (not chained), own]
    table = answers(rng.normal(gap * (form[:, 0] - (count - 1) / 2)), given.shape[1], rng)
    return np.where(given & (rng.random(given.shape) >= missing), table, np.nan)


def staged(
    n: int,
    rng: Rng,
    length: int = 5,
    modules: tuple[int, ...] = (2,),
    noise: float = 0.0,
    random: float = 0.0,
    routers: int = 1,
) -> np.ndarray:
    """Route by the score so far, plus `noise` of its SD; a share of persons go at `random`."""
    abilities, parts, score = rng.normal(size=n), [], np.zeros(n)
    module = rng.integers(routers, size=n)
    for stage, count in enumerate([routers, *modules]):
        if stage:
            aim = score + rng.normal(0, noise * score.std(), n)
            module = np.digitize(aim, np.quantile(aim, np.arange(1, count) / count))
            module = np.where(rng.random(n) < random, rng.integers(count, size=n), module)
        width = 10 if stage else length
        given = np.repeat(np.arange(count), width) == module[:, None]
        parts.append(np.where(given, answers(abilities, count * width, rng), np.nan))
        score += np.nansum(parts[-1], axis=1)
    return np.hstack(parts)


def adaptive(n: int, rng: Rng, length: int, choices: int) -> np.ndarray:
    """Pick each item among the `choices` nearest to a level that follows the answers."""
    table = answers(rng.normal(size=n), 4 * length, rng)
    rank, level = np.argsort(np.argsort(-table.mean(axis=0))), np.full(n, 2.0 * length)
    seen, persons = np.full(table.shape, np.nan), np.arange(n)
    for step in range(length):
        distance = np.where(np.isnan(seen), np.abs(rank - level[:, None]), np.inf)
        item = np.argsort(distance, axis=1)[persons, rng.integers(choices, size=n)]
        seen[persons, item] = table[persons, item]
        level += (table[persons, item] - 0.5) * 4 * length / (step + 2)
    return seen


def blanked(n: int, rng: Rng, rule: Callable[..., np.ndarray]) -> np.ndarray:
    """Keep the cells of 20 items, easiest first, that ``rule(table, abilities, rng)`` marks."""
    abilities = rng.normal(size=(n, 1))
    table = answers(abilities[:, 0], 20, rng)
    table = table[:, np.argsort(-table.mean(axis=0))]
    return np.where(rule(table, abilities, rng), table, np.nan)


def three_errors(table: np.ndarray, *_: object) -> np.ndarray:
    """Stop after three errors in a row."""
    wrong = table == 0
    stopped = np.logical_or.accumulate(wrong[:, :-3] & wrong[:, 1:-2] & wrong[:, 2:-1], axis=1)
    return ~np.pad(stopped, ((0, 0), (3, 0)))


def failed_block(table: np.ndarray, *_: object) -> np.ndarray:
    """Stop after a block of five with fewer than three successes."""
    passed = np.logical_and.accumulate(table.reshape(-1, 4, 5).sum(axis=2) > 2, axis=1)
    return np.repeat(np.pad(passed[:, :-1], ((0, 0), (1, 0)), constant_values=True), 5, axis=1)


ITEMS = np.arange(20)
RULES: dict[str, Callable[..., np.ndarray]] = {
    "20% missing at random": lambda x, z, rng: rng.random(x.shape) > 0.2,
    "the less able omit more": lambda x, z, rng: rng.logistic(size=x.shape) < 3 + z - ITEMS / 8,
    "the less able reach fewer": lambda x, z, rng: rng.normal(18 + 2 * z, 3) > ITEMS,
    "five random booklets": lambda x, z, rng: (ITEMS // 4 - rng.integers(5, size=z.shape)) % 5 < 2,
    "stop after three errors": three_errors,
    "stop after a failed block": failed_block,
    "a filter question": lambda x, z, rng: (ITEMS < 10) | (x[:, [9]] == 1),
}
#: Designs that one population's model fits rightly, or as well as it can.
ORDINARY = {name: partial(blanked, rule=rule) for name, rule in RULES.items()} | {
    "two random forms": partial(forms, gap=0.0),
    "four random chained forms, 5% missing": partial(
        forms, gap=0.0, count=4, chained=True, missing=0.05
    ),
    "adaptive, 6 items": partial(adaptive, length=6, choices=1),
    "adaptive, 12 items, exposure control": partial(adaptive, length=12, choices=3),
    "two stages": staged,
    "two stages, noise of 0.5 SD": partial(staged, noise=0.5),
    "two stages, 15 routing items, noise of 0.5 SD": partial(staged, length=15, noise=0.5),
    "two stages, noise of 1 SD": partial(staged, noise=1.0),
    "two stages, 20% sent at random": partial(staged, random=0.2),
    "two stages, 40% sent at random": partial(staged, random=0.4),
    "stages 1-3-3": partial(staged, length=10, modules=(3, 3)),
    "stages 1-3-3, 20% sent at random": partial(staged, length=10, modules=(3, 3), random=0.2),
    "stages 3-2-2, noise of 0.3 SD": partial(
        staged, length=8, modules=(2, 2), routers=3, noise=0.3
    ),
}
#: Designs that need ``by=``.
BIASED = {f"two forms {gap} SD apart": partial(forms, gap=gap) for gap in (0.25, 0.5, 1.0, 2.0)} | {
    "1 SD, 10% missing": partial(forms, gap=1.0, missing=0.1),
    "1 SD, 2 common items": partial(forms, gap=1.0, common=2),
    "1 SD, 20 common items": partial(forms, gap=1.0, common=20),
    "1 SD, a tenth get one form": partial(forms, gap=1.0, shares=(0.9, 0.1)),
    "1 SD, a short and a long form": partial(forms, gap=1.0, nested=True),
    "three forms, steps of 1 SD": partial(forms, gap=1.0, count=3),
    "four chained forms, steps of 0.5 SD, 5% missing": partial(
        forms, gap=0.5, count=4, chained=True, missing=0.05
    ),
}


def main() -> None:
    """Print the percentage refused, and the milliseconds for 100,000 responses at the last size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--sets", type=int, default=100)
    parser.add_argument("--persons", type=int, nargs="+", default=[250, 1000])
    options = parser.parse_args()
    for name, simulate in (ORDINARY | BIASED).items():
        if not any(word in name for word in options.words):
            continue
        row = []
        for n_persons in options.persons:
            refused, seconds, cells = 0, 0.0, 0
            for seed in range(options.sets):
                table = simulate(n_persons, np.random.default_rng([n_persons, seed]))
                design, start = design_from_table(table), time.process_time()
                try:
                    check_forms(design, "")
                except ValueError as refusal:
                    if "different forms" not in str(refusal):
                        raise
                    refused += 1
                seconds += time.process_time() - start
                cells += len(design.responses)
            row.append(f"{100 * refused / options.sets:4.0f}")
        print(f"{name:50}", *row, f"{1e8 * seconds / cells:6.1f} ms", flush=True)


if __name__ == "__main__":
    main()
