"""Encoding plus networks: predict, save, export."""
