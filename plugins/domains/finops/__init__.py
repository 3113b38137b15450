"""The finops domain."""
