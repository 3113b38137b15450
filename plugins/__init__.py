"""The built-in plugins. They load through entry points, as any other plugin does."""
