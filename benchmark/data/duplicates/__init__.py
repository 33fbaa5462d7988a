"""Finds derived copies and repeated shots by their content. `search.find_duplicates` is the entry point."""
