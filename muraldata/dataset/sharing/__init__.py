"""A dataset for other tools: PNG folders, a dataset card and Croissant metadata."""
