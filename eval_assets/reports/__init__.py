"""A scorecard for people and for machines: terminal, Markdown, JUnit, JSON and HTML."""

from eval_assets.reports.cases import worst_cases
from eval_assets.reports.comparison import print_comparison, write_comparison
from eval_assets.reports.files import write_reports
from eval_assets.reports.matrix import print_matrix, write_matrix
from eval_assets.reports.overview import dashboard, plotted_numbers
from eval_assets.reports.report import Report
from eval_assets.reports.terminal import print_case, print_report

__all__ = [
    "Report",
    "dashboard",
    "plotted_numbers",
    "print_case",
    "print_comparison",
    "print_matrix",
    "print_report",
    "worst_cases",
    "write_comparison",
    "write_matrix",
    "write_reports",
]
