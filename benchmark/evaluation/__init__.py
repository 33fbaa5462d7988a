"""Computes predictions and diagnostics from a trained model."""
