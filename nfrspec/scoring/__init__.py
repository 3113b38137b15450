"""From records to metrics, bounds, findings and levels."""
