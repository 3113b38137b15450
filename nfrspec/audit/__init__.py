"""Checks of the exam itself: its rubric, its size and its scenarios."""
