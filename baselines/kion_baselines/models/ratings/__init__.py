"""Models for logs of explicit ratings."""
