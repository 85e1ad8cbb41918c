"""Reads, checks, rewords and adds to datasets."""

from eval_assets.cases.multiple_choice import MultipleChoice
from eval_assets.cases.reading import read_cases
from eval_assets.cases.validation import CHECKS, validate
from eval_assets.cases.variants import Variants
from eval_assets.cases.writing import append_cases

__all__ = ["CHECKS", "MultipleChoice", "Variants", "append_cases", "read_cases", "validate"]
