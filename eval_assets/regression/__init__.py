"""Compares a run with its tier's baseline, and keeps that baseline."""

from enum import StrEnum, auto


class BaselineAction(StrEnum):
    """What `baseline record` and `baseline accept` ask of a run. The names are as Dagster's config spells them."""

    record = auto()
    accept = auto()
