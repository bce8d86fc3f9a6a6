"""Models that are trained with PyTorch."""
