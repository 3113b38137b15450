"""Other people's programs, run so that none is left behind."""
