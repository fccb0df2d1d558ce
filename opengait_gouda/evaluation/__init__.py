"""Scores and reports: the only reader of identity labels."""
