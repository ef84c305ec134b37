"""The server's requests. None of them names a path: a picture is known by the id that the server gave it."""

import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from muraldata.base.errors import MuralError
from muraldata.base.messages import printable
from muraldata.editor import loading
from muraldata.editor.document import Document
from muraldata.editor.exporting import export_document
from muraldata.editor.requests import Acceptance, Export, PointPairs, Search, Stroke, View
from muraldata.editor.tiles import encode_png
from muraldata.editor.workspace import Workspace
from muraldata.imaging.sheets import fitted

TRACING_PREVIEW_PX = 2400

router = APIRouter(prefix="/api")


async def _workspace(request: Request) -> Workspace:
    return request.app.state.workspace


Work = Annotated[Workspace, Depends(_workspace)]


async def _shown(picture: str, workspace: Work) -> Document:
    return workspace.shown(picture)


def _opened(picture: str, workspace: Work) -> Document:
    return workspace.open(picture)


Shown = Annotated[Document, Depends(_shown)]
Opened = Annotated[Document, Depends(_opened)]


def _png(content: bytes, headers: dict[str, str] | None = None) -> Response:
    return Response(content, media_type="image/png", headers=headers)


def _require_tile(document: Document, level: int, row: int, column: int) -> None:
    if not document.scan_tiles.has(level, (row, column)):
        raise HTTPException(404, "The picture has no such tile.")


@router.get("/state")
def state(workspace: Work, since: int = 0) -> dict[str, Any]:
    return workspace.state(since)


@router.get("/pictures")
def pictures(workspace: Work) -> list[dict[str, Any]]:
    return [
        {"id": picture.id, "name": printable(picture.name), "begun": picture.is_begun}
        for picture in workspace.pictures.values()
    ]


@router.post("/pictures/{picture}/open")
def open_picture(document: Opened) -> None:
    """The dependency does it."""


@router.get("/pictures/{picture}/scan/{level}/{row}/{column}")
def scan_tile(document: Shown, level: int, row: int, column: int) -> Response:
    _require_tile(document, level, row, column)
    return _png(encode_png(document.scan_tiles.read(level, (row, column))), {"X-Sprites": "scan"})


@router.get("/pictures/{picture}/layers/{level}/{row}/{column}")
def layer_tile(document: Shown, level: int, row: int, column: int) -> Response:
    _require_tile(document, level, row, column)
    revision, names, sprites = document.layer_tile(level, (row, column))
    return _png(sprites, {"X-Revision": str(revision), "X-Sprites": ",".join(names)})


@router.post("/pictures/{picture}/view")
def view(document: Shown, view: View) -> None:
    document.preview.look_at(view.within(document.scan.shape))


@router.post("/pictures/{picture}/strokes")
def paint(document: Opened, workspace: Work, stroke: Stroke) -> dict[str, Any]:
    document.paint(stroke)
    return {"revision": workspace.feed.revision, "onDisk": document.saver.trouble is None}


@router.post("/pictures/{picture}/undo")
def undo(document: Shown) -> None:
    document.undo()


@router.post("/pictures/{picture}/redo")
def redo(document: Shown) -> None:
    document.redo()


@router.post("/pictures/{picture}/save")
def save(document: Shown) -> None:
    document.saver.save()


@router.post("/pictures/{picture}/find")
def find(document: Shown, workspace: Work, search: Search) -> dict[str, str | None]:
    return {"missing": workspace.finder.propose(document, search.within(document.scan.shape), search.rim_px)}


@router.post("/pictures/{picture}/forget")
def forget(document: Shown, workspace: Work) -> None:
    workspace.finder.forget(document)


@router.post("/pictures/{picture}/accept")
def accept(document: Shown, workspace: Work, acceptance: Acceptance) -> None:
    if proposal := document.proposal:
        document.accept(workspace.finder.at_full_size(document, proposal), acceptance.replace)


@router.post("/pictures/{picture}/discard")
def discard(document: Shown) -> None:
    document.propose(None)


@router.post("/pictures/{picture}/load")
async def load(
    document: Shown,
    workspace: Work,
    request: Request,
    layer: Literal["damage", "lines", "hints"],
    name: Annotated[str, Query(max_length=300)],
    invert: bool = False,
) -> dict[str, bool]:
    """The body is the file. Its name is only for messages."""
    max_pixels = workspace.settings.max_pixels
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "upload.json" if name.lower().endswith(".json") else "upload")
        with path.open("wb") as file:
            async for chunk in request.stream():
                file.write(chunk)
        try:
            if layer == "damage":
                await run_in_threadpool(loading.load_mask, document, path, invert, max_pixels)
            elif layer == "lines":
                await run_in_threadpool(loading.load_tracing, document, path, max_pixels)
            else:
                await run_in_threadpool(loading.load_hints, document, path, max_pixels)
        except MuralError as error:
            raise MuralError(str(error).replace(str(path), name)) from error
    return {"needsPlacing": layer == "lines" and document.proposal is None}


@router.get("/pictures/{picture}/tracing")
def tracing(document: Shown) -> Response:
    paper = fitted(~loading.loaded_tracing(document), TRACING_PREVIEW_PX)
    return _png(encode_png(paper[..., None].repeat(3, axis=2)))


@router.post("/pictures/{picture}/place")
def place(document: Shown, points: PointPairs) -> None:
    loading.place(document, points)


@router.post("/pictures/{picture}/export")
def export(document: Shown, workspace: Work, options: Export) -> dict[str, str]:
    workspace.exported = exported = export_document(document, workspace.model, workspace.settings, options.overwrite)
    output = exported.case.output
    workspace.results.add(output)
    return {"path": printable(str(output)), "name": printable(output.name), "command": printable(exported.command)}


@router.get("/pictures/{picture}/exported/{file}")
def exported_file(document: Shown, workspace: Work, file: Literal["result", "sheet", "record"]) -> Response:
    if workspace.exported is None:
        raise HTTPException(404, "Export the picture first.")
    case = workspace.exported.case
    return FileResponse(case.record if file == "record" else case.outputs[file])
