"""The built-in data sets and their downloads."""
