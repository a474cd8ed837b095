"""Generalized fiducial inference for item response models, as a PyMC step method."""

from importlib.metadata import version

from pymc_fiducial.data.long import from_long
from pymc_fiducial.data.reading import read_responses
from pymc_fiducial.graph.priors import without_item_priors
from pymc_fiducial.models import bifactor, confirmatory, exploratory, graded, rasch, two_pl
from pymc_fiducial.plots.compare import plot_compare
from pymc_fiducial.plots.curves import plot_curves
from pymc_fiducial.plots.fit_checks import plot_fit
from pymc_fiducial.plots.item_map import plot_item_person_map
from pymc_fiducial.plots.loadings import plot_loadings
from pymc_fiducial.plots.set_inverse import plot_set_inverse
from pymc_fiducial.results.check_fit import check_fit
from pymc_fiducial.results.curves import curves
from pymc_fiducial.results.fit_report import FitCheck
from pymc_fiducial.results.loading_table import loading_table
from pymc_fiducial.results.reliability import reliability
from pymc_fiducial.results.rotate import rotate
from pymc_fiducial.results.score import plausible_values, score
from pymc_fiducial.results.set_inverse import SetInverse, set_inverse
from pymc_fiducial.results.summary import summary
from pymc_fiducial.sampling.sample import sample
from pymc_fiducial.sampling.step import FiducialStep
from pymc_fiducial.studies.compare import compare
from pymc_fiducial.studies.coverage import coverage_study
from pymc_fiducial.studies.ml import MLFit, fit_ml
from pymc_fiducial.studies.simulation import simulate
from pymc_fiducial.studies.truth import TrueModel

__version__ = version("pymc-fiducial")

__all__ = [
    "FiducialStep",
    "FitCheck",
    "MLFit",
    "SetInverse",
    "TrueModel",
    "bifactor",
    "check_fit",
    "compare",
    "confirmatory",
    "coverage_study",
    "curves",
    "exploratory",
    "fit_ml",
    "from_long",
    "graded",
    "loading_table",
    "plausible_values",
    "plot_compare",
    "plot_curves",
    "plot_fit",
    "plot_item_person_map",
    "plot_loadings",
    "plot_set_inverse",
    "rasch",
    "read_responses",
    "reliability",
    "rotate",
    "sample",
    "score",
    "set_inverse",
    "simulate",
    "summary",
    "two_pl",
    "without_item_priors",
]
