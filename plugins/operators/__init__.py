"""Reviewers of proposed changes."""
