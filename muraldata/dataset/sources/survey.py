"""What build-lines finds in the folder of photographs, and what of it is left to do."""

import functools
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.files import sha256_of, stamp_of
from muraldata.dataset.settings import SourceSettings
from muraldata.dataset.sources.fingerprints import fingerprint_path, is_whole_fingerprint, small_grey
from muraldata.dataset.sources.history import KnownPictures
from muraldata.dataset.sources.layers import Job
from muraldata.dataset.sources.names import name_sources
from muraldata.dataset.storage.damage import damage_hash
from muraldata.dataset.storage.identity import hash_pixels
from muraldata.dataset.storage.manifest import LAYERS, Manifest, Source, is_dataset, layer_path
from muraldata.imaging.files import NO_PIXEL_LIMIT, NotAPicture, PictureError, opened, read_image, read_no_data
from muraldata.imaging.folders import FORMATS, looks_like_picture
from muraldata.masks.files import MaskFile

ADD_PICTURES = f"Put {FORMATS} files in it."


def check_folders(raw: Path, out: Path, also_owned: Iterable[str] = ()) -> None:
    """Refuse to write where that would replace the photographs, or anyone else's files."""
    if not raw.is_dir():
        raise MuralError(f"{raw} is not a folder. Give the folder that holds the pictures.")
    owned = [out.resolve() / name for name in (*LAYERS, "damage", "shards", *also_owned)]
    if raw.resolve() == out.resolve() or any(raw.resolve().is_relative_to(folder) for folder in owned):
        raise MuralError(f"Writing to {out} would change the photographs in {raw}. Choose another output folder.")
    if is_dataset(out):
        return
    for folder in owned:
        if folder.is_dir() and any(folder.iterdir()):
            raise MuralError(
                f"{out / folder.name} holds files that muraldata did not write. Choose another output folder."
            )


def survey(
    raw: Path, paths: Mapping[str, Path], manifest: Manifest, max_pixels: int, already_failed: Mapping[str, str]
) -> dict[str, int]:
    """The pixel count of each usable file, from its header or the manifest. Notes the others as skipped or ignored."""
    known = {source.file: source for source in manifest.sources.values()}
    manifest.skipped = dict(already_failed)
    manifest.ignored = []
    pixels = {}
    for file, path in paths.items():
        source = known.get(file)
        if source and source.stamp == stamp_of(path) and source.width * source.height <= max_pixels:
            pixels[file] = source.width * source.height
            continue
        try:
            with opened(path, max_pixels) as image:
                pixels[file] = image.width * image.height
        except PictureError as error:
            if isinstance(error, NotAPicture) and not looks_like_picture(file):
                manifest.ignored.append(file)
            else:
                manifest.skipped[file] = error.cause
    if not pixels:
        causes = "".join(f"\n  {file}: {cause}" for file, cause in manifest.skipped.items())
        raise MuralError(f"{raw} holds no readable pictures. {ADD_PICTURES}{causes}")
    return pixels


def require_same_collection(raw: Path, paths: Mapping[str, Path], manifest: Manifest) -> None:
    """Refuse photographs that share neither a name nor a picture with the dataset: the wrong folder, most likely."""
    sources = manifest.sources.values()
    if not sources or not {source.file for source in sources}.isdisjoint(paths):
        return
    known = KnownPictures(manifest.folder, [*sources, *manifest.departed])
    for path in paths.values():
        try:
            image = read_image(path, NO_PIXEL_LIMIT)
        except PictureError:
            continue
        if known.matching(hash_pixels(image), image.shape[:2], functools.partial(small_grey, image)):
            return
    raise MuralError(f"{manifest.folder} was built from other photographs than {raw}. Choose another output folder.")


def _if_unchanged(source: Source | None, file: str, path: Path) -> Source | None:
    if source is None or source.file != file:
        return None
    stamp = stamp_of(path)
    if source.stamp != stamp and source.sha256 != sha256_of(path):
        return None
    source.stamp = stamp
    if source.damage_from is None:  # from format 1, which took transparent parts for white paint
        with suppress(PictureError):
            if read_no_data(path, NO_PIXEL_LIMIT) is None:
                source.damage_from = ""
    return source


def plan_jobs(
    paths: Mapping[str, Path],
    pixels: Mapping[str, int],
    drawings: Mapping[str, Path],
    damage: Mapping[str, MaskFile],
    manifest: Manifest,
    settings: SourceSettings,
) -> list[Job]:
    """A job for each file in `pixels` that is not noted as skipped. All four mappings are by file."""
    drawing_key = functools.cache(settings.drawing_key)  # not asked for if all drawings are supplied
    earlier_names = {source.file: name for name, source in manifest.sources.items()}
    jobs = []
    for file, name in name_sources(list(pixels), earlier_names).items():
        if file in manifest.skipped:
            continue
        job = Job(
            name=name,
            file=file,
            path=paths[file],
            pixels=pixels[file],
            drawing=drawings.get(file),
            drawn_with=sha256_of(drawings[file]) if file in drawings else drawing_key(),
            damage=damage.get(file),
            damage_from=damage[file].key() if file in damage else "",
            known=_if_unchanged(manifest.sources.get(name), file, paths[file]),
        )
        jobs.append(job)
    return sorted(jobs, key=lambda job: job.name)


def is_done(job: Job, out: Path, settings: SourceSettings) -> bool:
    return (
        job.known is not None
        and job.known.drawn_with == job.drawn_with
        and job.known.sketched_with == list(settings.canny)
        and job.known.damage_from == job.damage_from
        and job.known.drawn_around == damage_hash(job.known, layer_path(out, "damage", job.name))
        and all(os.path.exists(f"{out}/{layer}/{job.name}.png") for layer in LAYERS)  # quicker than pathlib
        and is_whole_fingerprint(fingerprint_path(out, job.known.image_sha256))
    )
