"""Fast paths that leave a model's outputs, gradients and weights unchanged."""
