"""Computes a study's results from its records."""
