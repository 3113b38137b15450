"""Many trials: scheduling, resuming, telemetry and other machines."""
