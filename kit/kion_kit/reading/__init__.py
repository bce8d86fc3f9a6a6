"""From a user's files to a log: column roles, events and side tables."""
