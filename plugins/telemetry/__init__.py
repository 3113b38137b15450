"""Telemetry sources, and readers of trace files."""
