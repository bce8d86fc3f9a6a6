"""The competition server: rules, database, JSON API and pages."""
