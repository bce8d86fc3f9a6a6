"""One published algorithm in each file, and the registry that finds them by name."""
