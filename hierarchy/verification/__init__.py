"""Formulas checked by simulation: model → handler → simulation → tally → verdict."""
