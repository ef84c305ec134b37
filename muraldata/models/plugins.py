"""Running the user's own Python files, which register models. Only `--plugin` does this, never a checkpoint."""

import ast
import sys
import sysconfig
import traceback
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, existing_file
from muraldata.base.seeds import key_of

_LIBRARY_FOLDERS = (Path(__file__).parents[1], sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))


def _is_users(frame: traceback.FrameSummary) -> bool:
    file = Path(frame.filename)
    return file.is_file() and not any(file.is_relative_to(folder) for folder in _LIBRARY_FOLDERS)


@contextmanager
def user_code(what: str, advice: str = "") -> Iterator[None]:
    """Turn an error in the user's code into a message that names their last line that ran."""
    try:
        yield
    except (MuralError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        frames = list(filter(_is_users, traceback.extract_tb(error.__traceback__)))
        place = f" at line {frames[-1].lineno} of {frames[-1].filename}" if frames else ""
        raise MuralError(f"{what} failed{place}: {type(error).__name__}: {error}{advice}") from error


def _run_plugin(file: Path) -> None:
    module = types.ModuleType(f"muraldata_plugin_{key_of(str(file))}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses and inspect look classes up there
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # like a script, it may import the files beside it
    with user_code(f"The plug-in {file.name}"):
        exec(compile(file.read_bytes(), file, "exec"), vars(module))


def load_plugins(paths: Iterable[PathLike]) -> None:
    """Run each file as it is now. Its models replace any of the same names that an earlier call registered."""
    for path in paths:
        _run_plugin(existing_file(path, "plug-in file").resolve())


def _imported_names(file: Path) -> Iterator[str]:
    """The top-level modules and packages that a file imports, inside its functions too."""
    with user_code(f"Reading {file}"):
        tree = ast.parse(file.read_bytes(), file)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and node.level == 0:
            yield node.module.partition(".")[0]


def code_files(plugins: Iterable[PathLike]) -> list[Path]:
    """The plug-ins, and the modules and whole packages beside them that they import, directly or not."""
    found: set[Path] = set()
    for plugin in (Path(path).resolve() for path in plugins):
        unread = {plugin}
        while unread:
            file = unread.pop()
            found.add(file)
            for name in set(_imported_names(file)) - {"muraldata"}:
                unread |= {*plugin.parent.glob(f"{name}.py"), *plugin.parent.glob(f"{name}/**/*.py")} - found
    return sorted(found)
