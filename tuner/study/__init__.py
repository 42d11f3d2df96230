"""The use cases, one in each file, and what they share."""
