"""Removes production's text from the store and the reports: one person's on request, and all of it once it is old.

Statuses, scores and approvals stay. Only text goes.
"""
