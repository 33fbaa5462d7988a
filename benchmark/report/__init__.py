"""Renders tables, figures and the HTML report."""
