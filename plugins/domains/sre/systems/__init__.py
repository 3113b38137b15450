"""Applications that incidents happen in: described in YAML, drafted from manifests, or drawn."""
