"""The pseudo-label MLP: a compiled training loop, and its PyTorch reference."""
