"""Filling in the template of a validation's page."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from afa.evaluation.validation.result import Validation
from pipeline.report.plots import data_url, report_style
from pipeline.report.validation.plots import calibration_plot, decision_curve_plot
from pipeline.report.validation.wording import Wording


def render(validation: Validation, table_name: str) -> str:
    """One self-contained page."""
    packages = ("pipeline.report.validation", "pipeline.report")  # the second has report.css
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in packages]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with report_style():
        calibration = data_url(calibration_plot(validation)) if validation.calibration else None
        curve = data_url(decision_curve_plot(validation)) if validation.decision_curve else None
    moved = {name for name, drift in (validation.columns or {}).items() if drift.moved}
    return environment.get_template("validation.html").render(
        found=validation,
        words=Wording(validation),
        table_name=table_name,
        moved=[column for column in validation.schema.columns if column.name in moved],
        steady=[column for column in validation.schema.columns if column.name not in moved],
        calibration_plot=calibration,
        decision_curve_plot=curve,
    )
