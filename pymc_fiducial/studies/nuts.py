"""Bayesian draws for many data sets of one design, from a model that is compiled once."""

from importlib.util import find_spec
from typing import Any

import cloudpickle
import pymc as pm

from pymc_fiducial.builders.assembly import assemble
from pymc_fiducial.builders.priors import Priors, check_priors
from pymc_fiducial.fits.fit import named_draws
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters

_KEPT_MODELS = 16
_compiled: dict[Any, Any] = {}


class Nuts:
    """NUTS on the builders' model for a design, with the given priors."""

    def __init__(self, design: Design, priors: Priors | None) -> None:
        if design.spec.map.fixed_slopes.any() and design.spec.population.reference is not None:
            raise ValueError(
                "The Bayesian method uses the builders' models, which fix a slope at a value other "
                "than 0 only in a bank. Leave it out of `methods`."
            )
        guessed = bool(design.spec.items_with("guessed").any())
        priors = check_priors(priors, design.spec.population.correlated, guessed)
        #: The model and its priors in words.
        self.description = assemble(design, design.spec.ordinal, priors).str_repr()
        # Priors may be local functions, which an executor's own pickler would refuse.
        self._priors = cloudpickle.dumps(priors)

    def sample(self, design: Design, draws: int, chains: int, seed: int) -> tuple[Parameters, bool]:
        """Return unaligned draws, and whether any transition diverged."""
        model = assemble(design, design.spec.ordinal, cloudpickle.loads(self._priors))
        options: dict[str, Any] = {"draws": draws, "chains": chains, "cores": 1}
        if find_spec("nutpie") is None:
            trace = pm.sample(
                model=model,
                random_seed=seed,
                quiet=True,
                compute_convergence_checks=False,
                **options,
            )
        else:
            import nutpie

            compiled = self._compile(model)
            trace = nutpie.sample(
                compiled, seed=seed, progress_bar=False, save_warmup=False, **options
            )
        posterior = trace["posterior"].to_dataset().drop_vars("ability", errors="ignore")
        return named_draws(design.spec, posterior), bool(trace["sample_stats"]["diverging"].any())

    def _compile(self, model: pm.Model) -> Any:
        """Return a compiled model with this one's data. Free variables must keep their shapes."""
        import nutpie

        key = self._priors, self.description, tuple(model.coords.items()), tuple(model.named_vars)
        if key not in _compiled:
            if len(_compiled) == _KEPT_MODELS:
                del _compiled[next(iter(_compiled))]
            names = [v.name for v in (*model.free_RVs, *model.deterministics)]
            names = [x for x in names if "person" not in model.named_vars_to_dims.get(x, ())]
            _compiled[key] = nutpie.compile_pymc_model(model, var_names=names, freeze_model=False)
        compiled = _compiled[key]
        used = {variable.name for variable in compiled.shared_var_keys}
        return compiled.with_data(
            **{v.name: v.get_value() for v in model.data_vars if v.name in used}
        )
