"""The built-in models. Each is one file that has its name, and holds its config, its blocks and its network."""
