"""The details of the steps that `evaluation.py` puts in order."""
