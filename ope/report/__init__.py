"""The answer to an evaluation, as an object, text, JSON, a plot or a page."""

from ope.report.report import Report

__all__ = ["Report"]
