"""Model execution in torch, shared by training and inference."""
