"""One recipe per model: its stages and its loss terms. The loop does the rest."""
