"""Plots and the HTML page. They read results and compute no statistics."""
