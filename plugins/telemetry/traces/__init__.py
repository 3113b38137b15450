"""Telemetry from traces."""
