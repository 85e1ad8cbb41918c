"""Keeps personal data and secrets out of the store, the reports and the judge's requests."""
