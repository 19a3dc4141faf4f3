"""The HTML report."""

from spectf_jax.report.page import write_report

__all__ = ["write_report"]
