"""Telemetry from langfuse."""
