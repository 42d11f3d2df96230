"""Cross-validation of one trial, selection among trials, and the expected score."""
