"""Opening files that may be compressed, as their extension says."""

import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from compression import bz2, gzip, lzma, zstd
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from comparisons.errors import InputError

STREAM_CODECS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}
ARCHIVE_ERRORS = (EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error, zstd.ZstdError)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in {*STREAM_CODECS, ".zip", ".tar", ".tgz"}


@contextmanager
def open_decompressed(path: Path) -> Iterator[Any]:
    """Yield the bytes of the file, or of the one file in an archive."""
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]] or [""]
    if suffixes[-1] == ".zip":
        with zipfile.ZipFile(path) as archive:
            name = _select_member(path, [info.filename for info in archive.infolist() if not info.is_dir()])
            if archive.getinfo(name).flag_bits & 1:
                raise InputError(f"{path} is encrypted: extract it first.")
            with archive.open(name) as stream:
                yield stream
    elif suffixes[-1] in (".tar", ".tgz") or (suffixes[0] == ".tar" and suffixes[-1] in STREAM_CODECS):
        with tarfile.open(path) as tar:
            yield tar.extractfile(_select_member(path, [info.name for info in tar if info.isfile()]))
    else:
        codec = STREAM_CODECS.get(suffixes[-1])
        with path.open("rb") if codec is None else codec.open(path, "rb") as stream:
            yield stream


def _select_member(path: Path, names: list[str]) -> str:
    """macOS adds hidden files to every archive."""
    names = [name for name in names if not Path(name).name.startswith(".") and not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise InputError(f"{path} must hold exactly one file; got {len(names)}: {', '.join(names[:5])}.")
    return names[0]
