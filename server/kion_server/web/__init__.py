"""The JSON API and the pages. They parse, call and render, and hold no rules."""
