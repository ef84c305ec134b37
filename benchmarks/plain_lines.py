"""The baseline of build-lines, kornia's DexiNed in a plain fp32 loop: plain_lines.py RAW OUT WEIGHTS DEVICE"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from kornia.models.dexined import DexiNed

MEAN_BGR = np.float32([103.939, 116.779, 123.68])

raw, out = map(Path, sys.argv[1:3])
weights, device = sys.argv[3:]
network = DexiNed(pretrained=False)
network.load_state_dict(torch.load(weights, weights_only=True))
network.to(device).eval()
out.mkdir()
for path in sorted(raw.iterdir()):
    bgr = cv2.imread(str(path))
    smooth = cv2.bilateralFilter(bgr, 5, 25, 25) - MEAN_BGR
    batch = torch.from_numpy(smooth).permute(2, 0, 1)[None].contiguous().to(device)
    with torch.inference_mode():
        logits = network(batch)[0, 0].cpu().numpy()
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    sketch = cv2.Canny(cv2.GaussianBlur(grey, (3, 3), 0), 40, 120)
    for name, picture in (("image", bgr), ("lines", np.uint8(255) * (logits < 0)), ("sketch", ~sketch)):
        cv2.imwrite(str(out / f"{path.stem}-{name}.png"), picture)
