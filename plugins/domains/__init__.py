"""Sources of scenarios."""
