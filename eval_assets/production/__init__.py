"""Reads production's traffic as traces, samples cases from it, and promotes them into datasets."""
