"""The cache, workers, timing, and the loading of libraries and user code."""
