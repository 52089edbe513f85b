"""Functions that fit a model to encoded rows and return it. They use neither scikit-learn nor pandas."""
