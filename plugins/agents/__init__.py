"""Agents under test."""
