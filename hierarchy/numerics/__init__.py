"""Array handling and special functions behind the closed forms. Not public."""
