"""Decides how far the judge can be trusted: labels, the labelling queue, validation and pairwise comparison.

Nothing here reads the config. steps/judge_setup.py takes from a project what these modules are handed.
"""
