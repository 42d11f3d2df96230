"""Learners: from the rows and labels of one fold to a fitted model."""
