"""What plugins provide, and the registry that finds them."""
