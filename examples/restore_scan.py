"""Restore a scan with the bundled model: restore_scan.py SCAN MASK [DRAWING]"""

import sys
from pathlib import Path

import muraldata

scan, mask, *drawing = map(Path, sys.argv[1:])
output = scan.with_name(f"{scan.stem}-restored.tif")
try:
    muraldata.restore(scan, mask, output, lines=drawing[0] if drawing else None)
except muraldata.MuralError as error:
    sys.exit(str(error))
print(f"Wrote {output}. The before-and-after sheet is {output.with_suffix('.sheet.png')}.")
