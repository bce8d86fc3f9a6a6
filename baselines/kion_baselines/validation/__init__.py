"""Cutting validation data as the contest is cut, and choosing parameters on it."""
