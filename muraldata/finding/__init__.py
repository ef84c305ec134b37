"""Finding damage from a few dabs on it and on intact paint."""
