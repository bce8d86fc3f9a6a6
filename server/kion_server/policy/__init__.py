"""The rules of a contest, as plain functions of data and a clock, and their settings."""
