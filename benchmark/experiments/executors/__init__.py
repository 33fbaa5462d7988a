"""Backends that execute training runs."""
