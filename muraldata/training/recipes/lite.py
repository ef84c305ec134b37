"""The compact restorer trains with the default recipe, but with Muon, which gets further in a few minutes."""

import torch

from muraldata.training.muon import muon_and_adam
from muraldata.training.recipes.default import DefaultRecipe
from muraldata.training.registry import register_recipe


@register_recipe("lite")
class LiteRecipe(DefaultRecipe):
    learning_rate = 2e-3

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return muon_and_adam(self.model, self.learning_rate)
