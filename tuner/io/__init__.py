"""Files and data frames to cells, and back."""
