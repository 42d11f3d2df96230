"""Formatting of results as sentences, charts and an HTML page."""
