"""What plugins share. It has no entry point, and imports no other plugin."""
