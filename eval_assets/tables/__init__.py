"""Reads users' tables: CSV, JSON and JSON Lines files, and SQL databases."""
