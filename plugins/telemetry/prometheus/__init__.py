"""Telemetry from prometheus."""
