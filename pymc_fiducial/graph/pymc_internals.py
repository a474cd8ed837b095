"""All that the package takes from PyMC beyond its public interface.

A new release of PyMC that changes any of this needs changes here alone.
"""

import inspect
from typing import Any

import numpy as np
import pymc as pm
from pymc.backends.arviz import find_constants, find_observations
from pymc.distributions.distribution import _support_point as support_points
from pymc.distributions.multivariate import _LKJCholeskyCovRV as LKJCholeskyCovRV
from pymc.distributions.transforms import _default_transform as default_transforms
from pymc.logprob.abstract import _logprob as log_densities
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor import TensorVariable
from rich.progress import Task, TextColumn
from rich.table import Column
from rich.text import Text

__all__ = ["LKJCholeskyCovRV", "default_transforms", "log_densities", "support_points"]

_SAMPLE = inspect.unwrap(pm.sample)
#: The parameters of `pm.sample`.
SAMPLE_PARAMETERS = inspect.signature(_SAMPLE).parameters


def lkj_arguments(rv: TensorVariable) -> list[Any]:
    """Return the size and the shape ``eta`` of an LKJ variable."""
    first = 1 if isinstance(rv.owner.op, LKJCholeskyCovRV) else 2
    return rv.owner.inputs[first : first + 2]


def view_of(model: pm.Model, **changes: Any) -> pm.Model:
    """Return a model that shares all with this one but some attributes, such as ``free_RVs``."""
    view = object.__new__(type(model))
    view.__dict__.update(model.__dict__, **changes)
    return view


def sampling_arguments() -> dict[str, Any] | None:
    """Return the arguments of the `pm.sample` call that is running, if there is one.

    PyMC tells a step nothing of the other chains, the other steps or what is stored.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not _SAMPLE.__code__:
        frame = frame.f_back
    return None if frame is None else {name: frame.f_locals[name] for name in SAMPLE_PARAMETERS}


def likelihood_data(model: pm.Model) -> dict[str, np.ndarray]:
    """Return the observations and the other data in the likelihood, as a fit stores them."""
    used = {variable.name for variable in graph_inputs(model.observed_RVs, model.free_RVs)}
    constants = {name: value for name, value in find_constants(model).items() if name in used}
    return {name: np.asarray(x) for name, x in (constants | find_observations(model)).items()}


class SweepsColumn(TextColumn):
    """The step's column in PyMC's progress bar.

    It also fills in the speed, which PyMC leaves at zero for the first quarter of a second: often
    a whole chain.
    """

    def __init__(self) -> None:
        super().__init__("{task.fields[sweeps]}", table_column=Column("Sweeps", no_wrap=True))

    def render(self, task: Task) -> Text:
        """Write the sweeps for each draw."""
        if task.finished_time and not task.fields.get("sampling_speed"):
            task.fields["sampling_speed"] = task.completed / task.finished_time
        return super().render(task)
