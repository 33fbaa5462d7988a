"""Loads, audits, splits and caches data sets."""
