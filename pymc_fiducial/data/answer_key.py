"""Scoring answers by a key, after checking that each of them is an option."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Floats
from pymc_fiducial.data.cell_values import code, tidy
from pymc_fiducial.data.person_rows import Codes
from pymc_fiducial.messages import listing

_ENOUGH_TO_DOUBT_KEY = 30
_ALPHABETS = [list(letters) for letters in ("abcdefghijkl", "123456789", "tf", "yn")]
#: So many of an alphabet are options, however few persons chose them.
_USUAL_OPTIONS = 5
#: With more unexplained numbers than this, an item asks for a number and has no options.
_MOST_NUMERIC_CODES = 3
_NO_ANSWER = re.compile(
    r"\W+|[f-z]|-9\d?|-?99+|blank|mult|omit(ted)?|skip(ped)?"
    r"|absent|missing|no (answer|response)|% ?correct"
)


def score_answers(answers: pd.DataFrame, keys: Codes, wrong: Codes) -> dict[str, Floats]:
    """Score categorical columns 1 or 0. `wrong` has the codes that are known to be answers."""
    given = {name: set(map(code, column.cat.categories)) for name, column in answers.items()}
    keyed = {tidy(answer) for key in keys.values() for answer in key}
    options = _options(keyed, {tidy(answer) for codes in given.values() for answer in codes})
    all_coded = all(len(answer) == 1 for answer in keyed)
    scores, strays = {}, {}
    for name, column in answers.items():
        _check_key(column, keys[name], given[name])
        values = column.cat.categories
        odd = _strays(given[name] - keys[name] - wrong[name], keys[name], options, all_coded)
        if odd:
            strays[name] = [value for value in values if code(value) in odd]
        scores[name] = np.array([*(code(x) in keys[name] for x in values), np.nan])[
            column.cat.codes
        ]
    for name, values in strays.items():
        line = answers.index[answers[name] == values[0]][0]
        codes = list(dict.fromkeys(tidy(value) for found in strays.values() for value in found))
        raise ValueError(
            f"Item {name!r} has {tidy(values[0])!r} on {answers.index.name} {line}, which is "
            f"unlike any option. Declare the {listing(codes, noun='code')} in missing= (no "
            "response) or in wrong= (scored 0)."
        )
    return scores


def _options(keyed: set[str], given: set[str]) -> set[str]:
    """Return the letters or digits up to the last keyed one, and those that follow without gap."""
    options = set(keyed)
    for alphabet in _ALPHABETS:
        if places := [k for k, option in enumerate(alphabet, 1) if option in keyed]:
            end = max(*places, _USUAL_OPTIONS)
            while end < len(alphabet) and given.issuperset(alphabet[end - 1 : end + 1]):
                end += 1
            options.update(alphabet[:end])
    return options


def _strays(given: set[Any], key: set[Any], options: set[str], all_coded: bool) -> set[Any]:
    """Return the wrong answers that may instead be codes for no answer, or for several."""
    texts = list(map(tidy, key))
    if given | key <= {0, 1} or not any(re.search(r"\w", text) for text in texts):
        return set()
    if all(len(text) == 1 and text.isalpha() for text in texts):
        return {x for x in given if not isinstance(x, str) or len(x) > 1 or x not in options}
    odd = {answer for answer in given if tidy(answer) not in options}
    if all_coded and sum(not isinstance(answer, str) for answer in odd) <= _MOST_NUMERIC_CODES:
        return odd | {answer for answer in given if isinstance(answer, str)}
    numbers = {answer for answer in given | key if not isinstance(answer, str)}
    lone_digits = given & numbers if numbers <= {0, 8, 9} and given - numbers else set()
    return lone_digits | {answer for answer in odd if _NO_ANSWER.fullmatch(tidy(answer))}


def _check_key(column: pd.Series, key: set[Any], given: Iterable[Any]) -> None:
    """Refuse a key that nobody matched, unless a few persons may just all be wrong."""
    kinds, count = {isinstance(answer, str) for answer in key}, column.count()
    same_kind = any(isinstance(answer, str) in kinds for answer in given)
    if count and key.isdisjoint(given) and not (same_kind and count < _ENOUGH_TO_DOUBT_KEY):
        raise ValueError(
            f"Nobody gave the keyed answer {listing(map(tidy, key))} to item {column.name!r}, "
            f"whose answers are {listing(map(tidy, column.cat.categories))}. Check key=, or leave "
            "the item out of items=."
        )
