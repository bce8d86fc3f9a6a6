"""The models that order a user's candidates."""
