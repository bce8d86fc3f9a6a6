"""The two-stage recommender that a recipe describes."""
