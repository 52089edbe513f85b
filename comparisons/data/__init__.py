"""From a typed table to the rows that a model sees: roles, groups, splits and encoding."""
