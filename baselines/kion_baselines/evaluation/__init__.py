"""Runs, backtests, longer searches and their reports."""
