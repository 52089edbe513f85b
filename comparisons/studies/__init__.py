"""The studies, which wire data, learners, evaluation and the report together."""
