"""The types of grader that a config can name. Each file holds one type, or a family that shares its code."""
