"""From sources to samples: augmented views, held-out crops and the mask bank."""
