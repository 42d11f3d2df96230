"""Column types, the label and typed values, inferred from cells in memory."""
