"""Makes incidents: from a written case, or from a family and a seed."""
