"""Decision logs."""
