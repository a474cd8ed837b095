"""Generalized fiducial inference for item response models, as a PyMC step method."""

from importlib.metadata import version

from pymc_fiducial.builders.named import (
    bifactor,
    confirmatory,
    exploratory,
    graded,
    item_model,
    nominal,
    partial_credit,
    rasch,
    rating_scale,
    three_pl,
    two_pl,
)
from pymc_fiducial.checks.check_fit import check_fit
from pymc_fiducial.checks.item_table import item_table
from pymc_fiducial.checks.report import FitCheck
from pymc_fiducial.data.find_forms import find_forms
from pymc_fiducial.data.long import from_long
from pymc_fiducial.data.read_responses import read_responses
from pymc_fiducial.geometry.set_inverse import SetInverse, set_inverse
from pymc_fiducial.graph.flat_priors import without_item_priors
from pymc_fiducial.linking.dif import dif
from pymc_fiducial.linking.link import link
from pymc_fiducial.linking.report import DIFScan
from pymc_fiducial.ml.compare_models import compare_models
from pymc_fiducial.ml.fit_ml import MLFit, fit_ml
from pymc_fiducial.ml.log_likelihood import log_likelihood
from pymc_fiducial.plots.comparison import plot_compare
from pymc_fiducial.plots.curve_plots import plot_curves
from pymc_fiducial.plots.dif import plot_dif
from pymc_fiducial.plots.distractors import plot_distractors
from pymc_fiducial.plots.fit_checks import plot_fit
from pymc_fiducial.plots.item_person_map import plot_item_person_map
from pymc_fiducial.plots.loadings import plot_loadings
from pymc_fiducial.plots.polytopes import plot_set_inverse
from pymc_fiducial.scoring.curves import curves
from pymc_fiducial.scoring.equate import equate
from pymc_fiducial.scoring.reliability import reliability
from pymc_fiducial.scoring.score import plausible_values, score
from pymc_fiducial.scoring.score_table import score_table
from pymc_fiducial.step.fiducial_step import FiducialStep
from pymc_fiducial.step.sample import sample
from pymc_fiducial.studies.compare import compare
from pymc_fiducial.studies.coverage import coverage_study
from pymc_fiducial.studies.simulation import simulate
from pymc_fiducial.studies.truth import TrueModel
from pymc_fiducial.tables.loading_table import loading_table
from pymc_fiducial.tables.rotate import rotate
from pymc_fiducial.tables.summary import summary

__version__ = version("pymc-fiducial")

__all__ = [
    "DIFScan",
    "FiducialStep",
    "FitCheck",
    "MLFit",
    "SetInverse",
    "TrueModel",
    "bifactor",
    "check_fit",
    "compare",
    "compare_models",
    "confirmatory",
    "coverage_study",
    "curves",
    "dif",
    "equate",
    "exploratory",
    "find_forms",
    "fit_ml",
    "from_long",
    "graded",
    "item_model",
    "item_table",
    "link",
    "loading_table",
    "log_likelihood",
    "nominal",
    "partial_credit",
    "plausible_values",
    "plot_compare",
    "plot_curves",
    "plot_dif",
    "plot_distractors",
    "plot_fit",
    "plot_item_person_map",
    "plot_loadings",
    "plot_set_inverse",
    "rasch",
    "rating_scale",
    "read_responses",
    "reliability",
    "rotate",
    "sample",
    "score",
    "score_table",
    "set_inverse",
    "simulate",
    "summary",
    "three_pl",
    "two_pl",
    "without_item_priors",
]
