"""Refusals, the outcomes of actions, and the checks on text that users type."""
