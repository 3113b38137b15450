"""Isolation for code that we do not trust."""
