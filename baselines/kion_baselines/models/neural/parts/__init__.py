"""The data, layers, losses and training loop of the neural models."""
