"""`leafbench select`: exports and measures the variants of a study, and chooses one within a budget."""
