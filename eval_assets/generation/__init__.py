"""Drafts cases from a team's documents with a model."""
