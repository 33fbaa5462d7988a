"""Hyperparameter search on Optuna, from stored trial records."""
