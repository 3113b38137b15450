"""The ciso domain."""
