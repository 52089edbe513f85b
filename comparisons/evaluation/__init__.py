"""Scores and verdicts. They take distributions and targets, and know nothing of how those were made."""
