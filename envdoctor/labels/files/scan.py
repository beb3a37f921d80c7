"""Finds the files that hold labels, and has each read by the reader for its kind."""

from __future__ import annotations

import contextlib
import glob
import os
from itertools import takewhile
from typing import Callable, Iterable, Iterator, Sequence

from envdoctor.host import inputs
from envdoctor.labels.blocks import Block
from envdoctor.labels.columns import NoColumn
from envdoctor.labels.files import arrays, delimited, masks, parquet, records, yolo
from envdoctor.labels.files.base import CannotScan, Choice, NoLabels, Opened, reading
from envdoctor.labels.progress import Progress
from envdoctor.labels.report import LabelReport

_KINDS = "masks, .npy, CSV, JSON Lines, Parquet, COCO JSON and YOLO text files"
_JPEG = (".jpg", ".jpeg")
_IMAGES = (".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm", *_JPEG)
_COMPRESSED = (".gz", ".bz2", ".xz")
_FOLDERS_OF_INPUTS = {"images", "image", "imgs", "img", "jpegimages", "leftimg8bit", "photos"}
_FOLDERS_OF_MASKS = {"masks", "labels", "annotations", "gt"}
_NOT_DATA = (".", "__MACOSX")
_READERS: dict[str, Callable[[str, Choice], Opened]] = {
    ".csv": delimited.open_table,
    ".tsv": delimited.open_table,
    ".json": records.open_json,
    ".jsonl": records.open_json_lines,
    ".ndjson": records.open_json_lines,
    ".npy": arrays.open_array,
    ".parquet": parquet.open_parquet,
    ".pq": parquet.open_parquet,
}


def scan_files(
    report: LabelReport, paths: Sequence[str], column: str | int | None, option: str
) -> None:
    """Add the labels of files, folders and glob patterns to the report.

    `option` is how the user names a column. Raise CannotScan if there is no label at all.
    """
    files: dict[str, bool] = {}
    for path in paths:
        for file, is_named in _files_of(path):
            files[file] = is_named or files.get(file, False)
    scan = _Scan(report, Choice(column, option), files)
    with contextlib.closing(scan.progress):
        scan.run()
    if not report.labels:
        shown = paths[0] if len(paths) == 1 else f"the {len(paths)} paths"
        cause = scan.first_refusal or f"envdoctor reads {_KINDS}"
        if report.files_read:
            cause = "there is no sample, or no sample has one"
        raise CannotScan(f"found no label in {shown}: {cause}")


def _suffix(path: str) -> str:
    """Return a file's suffix in lower case; of a compressed file, that of its content."""
    stem, suffix = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if suffix in _COMPRESSED else suffix


def _looks_like_an_input(path: str) -> bool:
    """Whether an image's path suggests a photograph, and no mask."""
    *folders, name = path.lower().split(os.sep)
    if not _FOLDERS_OF_INPUTS.isdisjoint(folders):
        return True
    return name.endswith(_JPEG) and _FOLDERS_OF_MASKS.isdisjoint(folders)


def _shared_folder(paths: Iterable[str]) -> str:
    """Return the folders that all the paths begin with, as they are spelt; empty if none.

    os.path.commonpath would normalise them, and refuse a mix of absolute and relative paths.
    """
    levels = zip(*(folder.split(os.sep) for folder in set(map(os.path.dirname, paths))))
    return os.sep.join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))


def _files_of(path: str) -> Iterator[tuple[str, bool]]:
    """Yield the files that a path stands for, each with whether the user named it."""
    path = os.path.expanduser(path)
    if os.path.isdir(path):
        yield from ((file, False) for file in _walk(path))
    elif os.path.lexists(path):
        yield path, True
    else:
        matches = sorted(glob.glob(path, recursive=True))
        if not matches:
            raise CannotScan(f"cannot read {path}: No such file or directory")
        for match in matches:
            yield from ((file, False) for file, _ in _files_of(match))


def _walk(top: str) -> Iterator[str]:
    """Yield the files below a folder in order, without hidden ones. Links are followed once."""

    def fail(error: OSError) -> None:
        """Stop at a folder that cannot be listed, as its labels would go unchecked."""
        raise CannotScan(f"cannot read {error.filename}: {error.strerror}") from error

    seen = set()
    for folder, folders, names in os.walk(top, onerror=fail, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(_NOT_DATA))
        for name in sorted(names):
            if not name.startswith(_NOT_DATA):
                yield os.path.join(folder, name)


class _Scan:
    """One pass over some files."""

    def __init__(self, report: LabelReport, choice: Choice, files: dict[str, bool]) -> None:
        """`files` says of each file whether the user named it. Such a file is never skipped."""
        self._report, self._choice, self._files = report, choice, files
        self._files_done = 0
        self._has_objects = False
        self.first_refusal = ""
        """Why the first file that could have held labels was skipped."""
        is_one = len(files) == 1
        self.progress = Progress(None, "samples") if is_one else Progress(len(files), "files")

    def run(self) -> None:
        """Read the files. The images come last, as the others show whether they are masks."""
        images = []
        for path in self._files:
            if _suffix(path) in _IMAGES:
                images.append(path)
            else:
                self._read(path)
        chosen = self._masks_among(images)
        for path in sorted(set(images).difference(chosen)):
            self._skip(path)
        if chosen:
            decoded = masks.read_masks(chosen, self._report.num_classes, self._report.ignore_index)
            with contextlib.closing(decoded):
                for path, blocks in zip(chosen, decoded):
                    self._take(path, "mask", blocks)

    def _masks_among(self, images: list[str]) -> list[str]:
        """Leave out the images that the labels describe, unless the user named them.

        Those are all images beside YOLO or COCO files. Beside any other labels, they are those in
        a folder such as `images`, and the JPEGs outside a folder such as `masks`.
        """
        chosen = [] if self._has_objects else images
        shared = len(_shared_folder(self._files))
        likelier = [path for path in chosen if not _looks_like_an_input(path[shared:])]
        if likelier or self._report.labels:
            chosen = likelier
        kept = set(chosen)
        return [path for path in images if self._files[path] or path in kept]

    def _read(self, path: str) -> None:
        """Add a file's labels to the report, or skip it if it holds none and was not named."""
        with reading(path):
            try:
                opened = self._open(path)
            except (NoLabels, NoColumn) as error:
                if self._files[path]:
                    raise
                if _suffix(path) in (*_READERS, ".txt"):
                    self.first_refusal = self.first_refusal or f"{path} {error}"
                if isinstance(error, NoColumn):
                    self._report.tables_skipped[path] = str(error)
                self._skip(path)
                return
            report = self._report
            labels_before, bad_before = report.labels, report.bad_count
            self._take(path, opened.kind, opened.blocks)
            labels, bad = report.labels - labels_before, report.bad_count - bad_before
            if opened.kind in (yolo.KIND, records.COCO):
                self._has_objects = self._has_objects or labels > 0
            elif labels == bad > 1 and not report.masks:
                report.wholly_bad[path] = bad

    def _open(self, path: str) -> Opened:
        """Open a file with the reader for its suffix."""
        suffix = _suffix(path)
        if suffix in _READERS:
            return _READERS[suffix](path, self._choice)
        if suffix != ".txt":
            raise NoLabels(f"is of no kind that envdoctor reads, which are {_KINDS}")
        if self._choice.column is None:
            try:
                return yolo.open_yolo(path)
            except (NoLabels, NoColumn) as error:
                if not self._files[path]:
                    raise type(error)(
                        f"{error}; {self._choice.option} reads it as a table"
                    ) from error
        return delimited.open_table(path, self._choice)

    def _take(self, path: str, kind: str, blocks: Iterable[Block]) -> None:
        """Add the Blocks of one file to the report, and show the progress."""
        report = self._report
        inputs.note(path)
        report.files_read[kind] = report.files_read.get(kind, 0) + 1
        self._files_done += 1
        for block in blocks:
            report.add(block)
            done = report.samples if len(self._files) == 1 else self._files_done
            self.progress.update(done, report.bad_count)

    def _skip(self, path: str) -> None:
        """Note that a file was not read."""
        self._files_done += 1
        self._report.files_skipped.append(path)
