"""The saved formats of models and results: explicit schemas, validation on load, and migrations."""
