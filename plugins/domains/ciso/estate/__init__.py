"""Remediation of a whole estate, whose rules and facts have to be found in the cluster."""
