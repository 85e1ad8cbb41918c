"""Approves commits for release, and evaluates release candidates."""
