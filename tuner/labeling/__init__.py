"""Active learning: query strategies and annotations."""
