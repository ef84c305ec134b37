"""The TIFF tags that libvips neither reads nor writes: what each extra channel is, and the credits."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # TIFF and BigTIFF, in both byte orders
UNSPECIFIED, PREMULTIPLIED_ALPHA, ALPHA = 0, 1, 2  # the values of the ExtraSamples tag
TEXT_TAGS = {
    269: "DocumentName",
    270: "ImageDescription",
    271: "Make",
    272: "Model",
    306: "DateTime",
    315: "Artist",
    33432: "Copyright",
}
_BLOCK_TAGS = (700, 33723, 34377, 34675)  # XMP, IPTC, Photoshop's resources and the ICC profile


@dataclass(frozen=True)
class TiffTags:
    extra_samples: tuple[int, ...]
    texts: dict[int, bytes]  # by tag number, undecoded, since archives use many encodings
    is_camera_raw: bool


def _stored_bytes(tag: Any) -> bytes:
    file = tag.parent.filehandle
    file.seek(tag.valueoffset)
    return file.read(tag.valuebytecount)


def read_tags(file: BinaryIO) -> TiffTags:
    """The tags of the first page. Raises ValueError if they are damaged."""
    import tifffile

    try:
        with tifffile.TiffFile(file) as tiff:
            page = tiff.pages.first
            texts = {code: _stored_bytes(page.tags[code]).rstrip(b"\0") for code in TEXT_TAGS if code in page.tags}
            is_preview = page.is_reduced and bool(page.subifds)
            return TiffTags(tuple(map(int, page.extrasamples)), texts, page.is_dng or is_preview)
    except (LookupError, TypeError, struct.error) as error:
        raise ValueError("its TIFF tags cannot be read") from error


def _strips(page: Any) -> Iterator[bytes]:
    file = page.parent.filehandle
    for offset, length in zip(page.dataoffsets, page.databytecounts, strict=True):
        file.seek(offset)
        yield file.read(length)


def copy_with_tags(source: Path, target: Path, extra_samples: tuple[int, ...], texts: Mapping[int, bytes]) -> None:
    """Copy a TIFF that libvips wrote, and add these tags. Its strips are not compressed again."""
    import tifffile

    with tifffile.TiffFile(source) as tiff:
        page = tiff.pages.first
        blocks = [page.tags[code] for code in _BLOCK_TAGS if code in page.tags]
        tags = [(tag.code, tag.dtype, tag.count, _stored_bytes(tag), True) for tag in blocks]
        tags += [(code, tifffile.DATATYPE.ASCII, 0, text, True) for code, text in texts.items()]
        tifffile.imwrite(
            target,
            _strips(page),
            shape=page.shape,
            dtype=page.dtype,
            bigtiff=tiff.is_bigtiff,
            photometric=page.photometric,
            planarconfig="contig" if page.samplesperpixel > 1 else None,
            extrasamples=extra_samples or None,
            rowsperstrip=page.rowsperstrip,
            compression=page.compression,
            predictor=page.predictor,
            resolution=page.resolution,
            resolutionunit=page.resolutionunit,
            extratags=tags,
            metadata=None,
            software=False,
        )
