"""The stored records, their migrations and the directory layout."""
