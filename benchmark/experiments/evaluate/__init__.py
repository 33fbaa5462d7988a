"""`leafbench evaluate`: scores finished models and external predictions on a labeled data set."""
