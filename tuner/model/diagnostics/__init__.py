"""Statistics about a round and its model, which the report formats."""
