"""Model architectures and their registry. Importing this package does not import torch."""
