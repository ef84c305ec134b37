"""How each model is trained: its stages, losses and optimizers. A built-in model's recipe is the file of its name."""
