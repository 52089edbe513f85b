"""The estimators: scikit-learn adapters that validate their parameters and call a function of ``inference``."""
