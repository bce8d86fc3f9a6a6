"""Publish a cut log: pseudonyms, public columns, checks and the summary."""
