"""Helpers without domain knowledge: files, hashing, logging and formatting."""
