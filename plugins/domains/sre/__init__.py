"""The sre domain."""
