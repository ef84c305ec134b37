"""Restore a scan with the bundled model: restore_scan.py SCAN MASK [DRAWING]"""

import sys
from pathlib import Path

import muraldata

scan = Path(sys.argv[1])
mask = Path(sys.argv[2])
drawing = Path(sys.argv[3]) if len(sys.argv) > 3 else None
output = scan.with_name(f"{scan.stem}-restored.tif")
try:
    muraldata.restore(image=scan, mask=mask, output=output, lines=drawing)
except muraldata.MuralError as error:
    sys.exit(str(error))
print(f"Wrote {output}. The before-and-after sheet is {output.with_suffix('.sheet.png')}.")
