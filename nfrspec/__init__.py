"""Benchmarks AI agents in IT operations. Only `nfrspec.api` is public."""

__version__ = "0.1.0"
