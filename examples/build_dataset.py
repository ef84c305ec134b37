"""Make a small dataset from Python: build_dataset.py RAW OUT"""

import sys

import muraldata

raw, out = sys.argv[1:]
built = muraldata.build_lines(raw, out, threshold=0.4)
for file, cause in built.failed.items():
    print(f"Skipped {file}: {cause}")
print(muraldata.augment(out, target=200, size=64).samples)
