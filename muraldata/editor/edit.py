"""`edit`: mark the damage, draw the lines and see the result, in the browser."""

import secrets
import sys
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from muraldata.base.files import PathLike, existing_file
from muraldata.base.settings import documents_options
from muraldata.editor.library import find_pictures
from muraldata.editor.server import LOOPBACK, Server, listen
from muraldata.editor.settings import EditSettings
from muraldata.editor.workspace import Workspace
from muraldata.imaging.files import PictureError
from muraldata.models.checkpoints import Checkpoint


def _announce(link: str, browser: bool) -> None:
    print(f"The editor is at {link}\nYour work is saved as you go. Ctrl-C stops it.", file=sys.stderr, flush=True)
    if browser:  # on a thread, since a text browser would not return
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()


@documents_options(EditSettings)
def edit(
    path: PathLike,
    *,
    port: int | None = EditSettings.port,
    browser: bool = EditSettings.browser,
    layers: PathLike | None = EditSettings.layers,
    scale: float | None = EditSettings.scale,
    checkpoint: PathLike | None = EditSettings.checkpoint,
    max_pixels: int = EditSettings.max_pixels,
    plugin: PathLike | Sequence[PathLike] = EditSettings.plugin,
    device: str | None = EditSettings.device,
    jobs: int | None = EditSettings.jobs,
) -> list[Path]:
    """Run the editor on this machine until Ctrl-C, and print its link. No scan is ever written.

    Args:
        path: A scan, a folder of scans, or a dataset, whose own drawings and damage masks are then edited.

    Returns:
        The results that were exported, once the editor has stopped and the layers are saved.

    Raises:
        MuralError: There is nothing to open, another editor has it open, or the last strokes could not be saved.
    """
    settings = EditSettings.from_arguments(locals())
    pictures = find_pictures(Path(path), Path(layers) if layers else None)
    Checkpoint.open(settings.checkpoint)  # the model is loaded later, but a wrong name is refused now
    for file in settings.plugin:
        existing_file(file, "plug-in")

    with listen(settings.port) as listener, closing(Workspace(pictures, settings)) as workspace:
        try:
            workspace.open_first()
        except PictureError:
            if len(pictures) == 1:  # otherwise the page names the cause, and the user steps on
                raise
        token = secrets.token_urlsafe(24)
        link = f"http://{LOOPBACK}:{listener.getsockname()[1]}/#{token}"
        Server(workspace, token, lambda: _announce(link, settings.browser)).run_until_stopped(listener)
    return sorted(workspace.results)
