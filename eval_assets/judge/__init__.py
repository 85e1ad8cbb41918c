"""Decides how far the judge can be trusted: labels, the labelling queue, validation and pairwise comparison."""
