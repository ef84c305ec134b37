"""From photographs to sources: sRGB copies, drawings, duplicate groups and the split."""
