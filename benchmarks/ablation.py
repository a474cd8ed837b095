"""What each optional part of the samplers gains, found by switching it off.

    python benchmarks/ablation.py [PART ...] [--designs DESIGN ...] [--seconds 20] [--steady]

A gain is the smallest ESS a CPU second of a default run with the part, over that without it.
With --steady it is that of 4,000 draws two sweeps apart after warm-up, which the pilot's luck
does not blur. Each part is patched out in a process of its own, which takes turns with an
unpatched one, seed by seed. A comparison ends once it is clear whether the gain reaches 10%, or
when its seconds are spent. A part inside a kernel shows the seconds to compile it, the first time.
"""

import argparse
import gc
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import designs
import numba
import numpy as np
import scale

import pymc_fiducial as pf
from pymc_fiducial.compiled import cache as kernel_cache
from pymc_fiducial.compiled import options
from pymc_fiducial.fits.diagnostics import diagnose
from pymc_fiducial.model.design import Design
from pymc_fiducial.samplers import plan
from pymc_fiducial.samplers.chain import Chain, sample_design
from pymc_fiducial.samplers.explicit import arrays, effort, item_move, joint_move, joint_sampler
from pymc_fiducial.samplers.explicit.sampler import ExplicitSampler
from pymc_fiducial.samplers.integrated import basis_persons, grid_setup, hmc
from pymc_fiducial.samplers.integrated import sampler as integrated
from pymc_fiducial.samplers.integrated.sampler import IntegratedSampler
from pymc_fiducial.samplers.polytope import gibbs

UNEVEN = pf.TrueModel(
    np.linspace(-1, 1, 30)[:, None] + [0.7, -0.7],
    np.tile([[1.6, 0.7], [1.6, -0.7]], (15, 1)),
    free=True,
)
GUESSED = pf.TrueModel(np.linspace(-2, 1, 12), np.linspace(2, 1.2, 12), guessing=np.full(12, 0.2))
OPTIONS = pf.TrueModel(
    np.tile([0.5, -6, 0], (8, 1)), 1.0, category_slopes=np.tile([1.5, 0.5, -0.5], (8, 1))
)


def _in_groups(n_persons: int) -> pf.TrueModel:
    return pf.TrueModel(np.linspace(-1.5, 1.5, 15), 1.4, by=np.arange(n_persons) % 25)


#: The truth and the persons. The samplers were tuned to the first four only.
DESIGNS = {
    "hard-100x9": (designs.hard(9), 100),
    "hard-500x18": (designs.hard(18), 500),
    "2pl-1000x20": (designs.ordinary(20), 1000),
    "2pl-5000x40": (designs.ordinary(40), 5000),
    "2pl-40x6": (designs.ordinary(6, seed=1), 40),
    "2pl-30x100": (designs.ordinary(100, seed=2), 30),
    "2pl-10x150": (designs.ordinary(150, seed=4), 10),
    "2pl-120x250": (designs.hard(252), 120),
    "2pl-700x6": (designs.ordinary(6, seed=3), 700),
    "rare-300x8": (pf.TrueModel(np.linspace(-5, 1, 8), np.ones(8)), 300),
    "graded-80x6": (designs.ordinary(6, 6, seed=8), 80),
    "graded-300x10": (designs.ordinary(10, 4, seed=9), 300),
    "close-400x12": (designs.correlated(12, 2, seed=11, correlation=0.9), 400),
    "correlated-500x15": (designs.correlated(15), 500),
    "correlated-1000x9": (designs.correlated(9, 2), 1000),
    "bifactor-300x12": (designs.bifactor(12), 300),
    "exploratory-250x12": (designs.exploratory(12, 2, seed=12), 250),
    "uneven-200x30": (UNEVEN, 200),
    "graded-3000x12": (designs.ordinary(12, 5, seed=14), 3000),
    "graded-8000x25": (designs.ordinary(25, 4, seed=15), 8000),
    "groups-1200x15": (_in_groups(1200), 1200),
    "groups-6000x15": (_in_groups(6000), 6000),
    "3pl-3000x12": (GUESSED, 3000),
    "3pl-600x12": (GUESSED, 600),
    "3pl-60x12": (GUESSED, 60),
    "nominal-6000x8": (OPTIONS, 6000),
    "polytope-300x15": (designs.ordinary(15, seed=13), 300),
}
ADAPTIVE = "adaptive-20000x120"
INTEGRATED = ["2pl-1000x20", "2pl-5000x40", "2pl-700x6"]
LARGE = ["graded-3000x12", "graded-8000x25", "3pl-3000x12"]
FEW = ["2pl-10x150", "2pl-30x100", "2pl-120x250"]
JOINT = ["hard-100x9", "hard-500x18", "exploratory-250x12"]
PLAIN = ["2pl-40x6", "2pl-30x100", "rare-300x8", "graded-80x6", "graded-300x10"]
CORRELATED = ["correlated-500x15", "correlated-1000x9"]
KERNEL = ["hard-500x18", "graded-300x10"]


class Part(NamedTuple):
    """How to switch a part off, and where it is at work."""

    switch_off: Callable[[], None]
    designs: list[str]
    compiles: bool = False


def setting(owner: Any, **values: Any) -> Callable[[], None]:
    """Replace attributes of a module or class."""

    def patch() -> None:
        for name, value in values.items():
            getattr(owner, name)
            setattr(owner, name, value)

    return patch


def changed(owner: Any, name: str, change: Callable[[Any], None]) -> Callable[[], None]:
    """Change what a module's function returns, in place."""
    function = getattr(owner, name)

    def replacement(*arguments: Any) -> Any:
        change(result := function(*arguments))
        return result

    return setting(owner, **{name: replacement})


def tuning(**values: float) -> Callable[[], None]:
    """Overwrite arrays of the explicit sampler's tuning before every call of its kernel."""
    draw = ExplicitSampler.draw

    def overwritten(self: ExplicitSampler, *arguments: Any) -> Any:
        for name, value in values.items():
            getattr(self.tuning, name)[...] = value
        return draw(self, *arguments)

    return setting(ExplicitSampler, draw=overwritten)


def every_kernel(change: Callable[[Any], Any]) -> Callable[[], None]:
    """Change each of the package's compiled functions."""

    def patch() -> None:
        for found in gc.get_objects():
            if type(found) is type(gibbs.run) and found.__module__.startswith(pf.__name__):
                change(found)

    return patch


def _no_tilts() -> None:
    setting(ExplicitSampler, _count_tilts=lambda *_: None)()
    tuning(tilts=0)()


def _no_overhead() -> None:
    for module in (effort, joint_sampler, grid_setup):
        setting(module, OVERHEAD=1)()


def _even_kicks(angle: float, steps: int) -> tuple[float, float]:
    return angle / 2, angle


def _no_shift(planes: Any, polytopes: Any, j: int, random: Any, scratch: Any) -> None: ...


PARTS = {
    "by-reference": Part(setting(kernel_cache, by_reference=numba.njit(lambda x: x)), KERNEL, True),
    "unsigned": Part(setting(options._KernelLower, _unsigned=lambda _, i, s: s), KERNEL, True),
    "drafts": Part(lambda: delattr(options._DraftLowering, "run_pass"), KERNEL, True),
    "collector": Part(setting(gc, disable=lambda: None), KERNEL, True),
    "nrt": Part(every_kernel(lambda k: k.targetoptions.pop("_nrt")), KERNEL, True),
    "unliteral": Part(every_kernel(lambda k: delattr(k, "get_call_template")), KERNEL, True),
    "short-graded": Part(setting(item_move, _SHORT_STEPS=0.0), PLAIN[3:], True),
    "short-joint": Part(setting(joint_move, _SHORT_SHARE=0.0), JOINT, True),
    "shift": Part(setting(gibbs, shift=options.inline(_no_shift)), ["polytope-300x15"], True),
    "integrated": Part(
        setting(plan, can_integrate=lambda *_: False),
        [*INTEGRATED, "graded-3000x12", "3pl-3000x12"],
    ),
    "carried": Part(setting(IntegratedSampler, _carry=lambda *_: None), INTEGRATED),
    "copies": Part(setting(grid_setup, _COPIES=1), LARGE),
    "coarser": Part(setting(IntegratedSampler, _coarsen=lambda *_: None), LARGE),
    "kicks": Part(setting(hmc, _kick_times=options.inline(_even_kicks)), LARGE, True),
    "turns": Part(setting(integrated, _SURE=1), INTEGRATED),
    "levels": Part(setting(IntegratedSampler, _level=lambda *_: None), [ADAPTIVE]),
    "same-face": Part(setting(basis_persons, _SAME_FACE=0.0), ["groups-1200x15"], True),
    "rounds": Part(setting(grid_setup, _SMALL_GROUP=np.inf), ["groups-1200x15", "groups-6000x15"]),
    "summed": Part(setting(plan, can_sum=lambda _: False), FEW),
    "ridges": Part(
        changed(integrated, "find_roles", lambda x: x.ridges[:, 1:].fill(-1)), ["3pl-3000x12"]
    ),
    "shares": Part(changed(integrated, "find_roles", lambda x: x.side.fill(0)), ["nominal-6000x8"]),
    "chance-steps": Part(changed(plan, "lay_out", lambda x: x.is_guess.fill(False)), ["3pl-60x12"]),
    "heavy-tails": Part(setting(plan, has_heavy_tails=lambda *_: False), JOINT[:2]),
    "joint": Part(setting(plan, can_move_jointly=lambda *_: False), JOINT),
    "item-share": Part(setting(joint_sampler, _ITEM_SHARE=1.0), JOINT),
    "loadings": Part(setting(joint_sampler, LOADINGS=0), ["bifactor-300x12", *JOINT]),
    "overhead": Part(_no_overhead, ["hard-100x9", "2pl-700x6"]),
    "tilts": Part(_no_tilts, ["close-400x12"]),
    "frame": Part(setting(arrays, BASIC_MOVES=arrays.BASIC_MOVES - arrays.FRAME), PLAIN[1:2]),
    "slices": Part(tuning(slices=0), PLAIN),
    "over-relaxation": Part(tuning(persistence=0), [*PLAIN, *CORRELATED]),
    "exchange-rates": Part(tuning(exchanges=1), CORRELATED),
    "anchored-axes": Part(tuning(anchor=0), ["uneven-200x30", "exploratory-250x12"]),
}


@cache
def _design(name: str) -> Design:
    if name == ADAPTIVE:
        return designs.design_from_table(scale.adaptive_test(20_000, 120, 15), np.ones((120, 1)))
    truth, n_persons = DESIGNS[name]
    return truth.draw(n_persons, np.random.default_rng(1))


def _start(name: str | None) -> None:
    if name:
        PARTS[name].switch_off()
    if name and PARTS[name].compiles:  # the cache's key follows the source, not the patches
        key = kernel_cache.cache_key
        kernel_cache.cache_key = lambda kernel: f"{key(kernel)}-{name}"


def _plan(name: str) -> plan.Plan:
    return plan.Plan(_design(name), "polytope" if "polytope" in name else "vertex", 20.0, 2)


def _compile(name: str) -> float:
    """Return the CPU seconds to a first draw."""
    started = time.process_time()
    _plan(name).sampler(np.random.default_rng(0)).draw(0, 1, False)
    return time.process_time() - started


def _run(name: str, seed: int, steady: bool) -> tuple[float, float, float]:
    """Return a run's smallest bulk and tail ESS, and its CPU seconds."""
    design, planned = _design(name), _plan(name)
    chain = Chain(planned, np.random.default_rng(seed)) if steady else None
    started = time.process_time()
    if chain:
        draws = chain.draw(4000, False)[0].apply(lambda values: values[None])
    else:
        draws = sample_design(design, seed=seed, method=planned.method)
    seconds = time.process_time() - started
    found = diagnose(design.spec.pack(draws))
    return found.ess_bulk.min(), found.ess_tail.min(), seconds


def _gains(full: list[Any], without: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean log gains in bulk rate, tail rate and bulk ESS, and their errors."""
    bulk, tail, seconds = np.log(np.divide(full[: len(without)], without)).T
    gains = np.array([bulk - seconds, tail - seconds, bulk])
    return gains.mean(axis=1), gains.std(axis=1, ddof=1) / np.sqrt(len(without))


def _is_settled(full: list[Any], without: list[Any], seconds: float) -> bool:
    if len(without) < 4:
        return False
    gains, errors = _gains(full, without)
    above_a_tenth = np.max((gains[:2] - np.log(1.1)) / errors[:2])
    return abs(above_a_tenth) > 3 or np.sum(without, axis=0)[2] > seconds


def compare(
    design: str, workers: dict[Any, ProcessPoolExecutor], seconds: float, steady: bool
) -> None:
    """Print the gain of each worker's part on a design; the worker of None has all parts."""
    compiling = {part: worker.submit(_compile, design).result() for part, worker in workers.items()}
    runs: dict[str | None, list[Any]] = {part: [] for part in workers}
    waiting = parts = [part for part in workers if part]
    while waiting:
        seed = len(runs[None]) + 1
        for part in (None, *waiting):
            runs[part].append(workers[part].submit(_run, design, seed, steady).result())
        waiting = [part for part in waiting if not _is_settled(runs[None], runs[part], seconds)]
    for part in parts:
        gains = zip(*_gains(runs[None], runs[part]), strict=True)
        cells = [f"{np.exp(gain):.2f} ± {np.exp(gain) * error:.2f}" for gain, error in gains]
        cells.append(f"{compiling[None]:.0f} / {compiling[part]:.0f}")
        print(part, design, len(runs[part]), *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[[], *PARTS])
    parser.add_argument("--designs", nargs="+", choices=[*DESIGNS, ADAPTIVE])
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--steady", action="store_true")
    chosen = parser.parse_args()
    parts = {name: PARTS[name] for name in chosen.parts or PARTS}
    pool = partial(ProcessPoolExecutor, 1, initializer=_start)
    pools = {name: pool(initargs=(name,)) for name in (None, *parts)}
    print("Part | Design | Seeds | Bulk | Tail | ESS alone | Compiling with / without")
    for design in chosen.designs or [*DESIGNS, ADAPTIVE]:
        if at_work := [x for x, part in parts.items() if chosen.designs or design in part.designs]:
            compare(design, {x: pools[x] for x in (None, *at_work)}, chosen.seconds, chosen.steady)
