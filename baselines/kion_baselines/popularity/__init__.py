"""The forecast of how popular each item will be."""
