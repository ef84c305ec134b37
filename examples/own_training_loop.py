"""Train a network of your own on a dataset: own_training_loop.py DATASET"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader

import muraldata

samples = muraldata.ShardDataset(sys.argv[1], "train", buckets=["1-10", "10-20"])
network = nn.Sequential(nn.Conv2d(5, 16, 5, padding=2), nn.ReLU(), nn.Conv2d(16, 3, 5, padding=2))
optimizer = torch.optim.Adam(network.parameters(), 3e-3)

for epoch in range(3):
    losses = []
    for batch in DataLoader(samples, batch_size=8, shuffle=True):
        image = batch["image"] / 255  # (N, 3, H, W)
        mask = batch["mask"].float()  # (N, 1, H, W), 1 in the holes
        unknown = mask + 1 - batch["valid"]  # the holes, and the photograph's own damage
        lines = batch["lines"].float()
        fill = network(torch.cat([image * (1 - unknown), unknown, lines], dim=1))
        loss = ((fill - image).abs() * mask).mean() / mask.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")
