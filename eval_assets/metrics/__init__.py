"""Pure functions from trials and grades to metrics, intervals and gates."""
