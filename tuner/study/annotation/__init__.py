"""The labeling loop: suggesting rows, importing their labels, and simulating both."""
