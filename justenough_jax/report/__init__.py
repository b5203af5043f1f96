"""What an experiment is made of: settings, claims, figures and tables, and the page they go on."""

from justenough_jax.figures import Plot, panels
from justenough_jax.report.claims import Claim
from justenough_jax.report.experiment import Lesson, Result, Table
from justenough_jax.report.formulas import Formula
from justenough_jax.report.scripts import run_as_script
from justenough_jax.report.settings import Settings, setting

__all__ = [
    "Claim",
    "Formula",
    "Lesson",
    "Plot",
    "Result",
    "Settings",
    "Table",
    "panels",
    "run_as_script",
    "setting",
]
