"""From text to values: numbers, times and SQL conditions."""
