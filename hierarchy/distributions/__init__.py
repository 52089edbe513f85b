"""The distribution interface and the built-in families."""
