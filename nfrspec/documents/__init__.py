"""YAML that remembers its lines, checked against a schema and filled in."""
