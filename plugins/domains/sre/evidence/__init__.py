"""A scenario's telemetry in ITBench-Lite's format, and the tools that read it."""
