"""Judges what a change to a cluster does."""
