"""Reading and writing pictures, tiles, contact sheets and synthetic paintings."""
