"""From a spec to a list of frozen, seeded trials."""
