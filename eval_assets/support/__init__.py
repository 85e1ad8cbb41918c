"""Helpers that know nothing of evaluation: threads, a user's code, patterns, git, and the equality of values."""
