"""The dashboard, and the loopback server that guards it."""
