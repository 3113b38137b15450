"""Serves runs to a browser on this machine. It writes nothing into them."""
