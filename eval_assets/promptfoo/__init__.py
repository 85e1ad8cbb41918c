"""Turns a promptfoo config into a project. Nothing that the config names is run or called."""
