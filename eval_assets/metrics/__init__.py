"""Pure functions from trials and grades to metrics, intervals and gates.

`ledger` decides each trial's outcome. Each metric in `builtin/` turns the ledger into figures, gates and report rows,
as `metric` describes, and `registry` lists them. Every gate decides by the rule in `three_way`.
"""
