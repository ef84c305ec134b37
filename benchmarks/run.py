"""Print the table in docs/speed.md. Run it on a quiet machine: python benchmarks/run.py [SUITE]..."""

import argparse
import tempfile
from pathlib import Path

from bench_commands import paper, published, small, tenfold
from bench_dataset import augment, damage, lines, loader
from bench_editor import editor
from bench_evaluate import evaluate
from bench_finding import finding
from bench_models import inference, training
from bench_scans import fills, scans
from measuring import HEADER

_FEATURES = (lines, augment, damage, loader, training, inference, evaluate, fills, scans, finding, editor)
SUITES = {suite.__name__: suite for suite in (*_FEATURES, small, paper, published, tenfold)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"Any of {', '.join(SUITES)}. Default: all.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--work", type=Path, help="A scratch folder, in which the generated inputs are kept.")
    arguments = parser.parse_args()
    print(HEADER)
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.suites or SUITES:
            SUITES[name](Path(arguments.work or temporary) / "muraldata-benchmarks", arguments.device)
