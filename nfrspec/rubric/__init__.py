"""Rubrics: which evidence earns which level."""
