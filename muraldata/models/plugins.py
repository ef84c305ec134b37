"""Running the user's own Python files, which register models. Only `--plugin` does this, never a checkpoint."""

import importlib.util
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, existing_file, sha256_of
from muraldata.base.seeds import key_of


@contextmanager
def user_code(what: str, file: PathLike | None) -> Iterator[None]:
    """Turn an error in the user's code into a message that names the last line of `file` that ran."""
    try:
        yield
    except MuralError:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f" at line {frames[-1].lineno} of {file}" if frames else ""
        raise MuralError(f"{what} failed{place}: {type(error).__name__}: {error}") from error


def _load_plugin(file: Path) -> None:
    name = f"muraldata_plugin_{key_of(str(file), sha256_of(file))}"
    if name in sys.modules:
        return
    loader = SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # like a script, it may import the files beside it
    sys.modules[name] = module  # dataclasses and pickle look classes up there
    try:
        with user_code(f"The plug-in {file.name}", file):
            exec(loader.source_to_code(file.read_bytes(), str(file)), vars(module))
    except BaseException:
        del sys.modules[name]
        raise


def load_plugins(paths: Iterable[PathLike]) -> None:
    """Run each file, unless it has already run as it is now."""
    for path in paths:
        _load_plugin(existing_file(path, "plug-in file").resolve())
