"""Readers that turn a directory or archive into a manifest of labeled files."""
