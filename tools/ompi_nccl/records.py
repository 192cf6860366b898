"""Reads the files that ranks write; runtime/observe/records.h defines them."""

from __future__ import annotations

import struct
from collections import defaultdict
from enum import Enum
from pathlib import Path
from typing import Iterator, NamedTuple

from .errors import UserError, warn

MAGIC = b"ompinccl"
VERSION = 3

FILE_HEADER = struct.Struct("=8sIIiiQQqQ64s64s")
RECORD_HEADER = struct.Struct("=II")
WORD = struct.Struct("=III")
SITE_BY_VERSION = {1: "=QIHHQ", 2: "=QIHHQ", 3: "=QIHH6IQ"}
TALLY_BY_VERSION = {1: "=IHH4Q", 2: "=IHH5Q", 3: "=IHH7Q"}
FACT = struct.Struct("=I")
EVENT = struct.Struct("=QQQIIHHi")

TAG_END, TAG_TEXT, TAG_WORD, TAG_SITE, TAG_TALLY, TAG_EVENT, TAG_FACT = range(7)
TABLE_FORM, TABLE_CALL, TABLE_ROUTE, TABLE_REASON, TABLE_REMEDY = range(5)


def as_text(raw: bytes) -> str:
    """Names are any bytes; those that are not UTF-8 are spelt out."""
    return raw.decode("utf-8", "backslashreplace")


class RankFile(NamedTuple):
    """What one process wrote between one start and end of MPI."""

    path: Path
    version: int
    job: int
    rank: int
    job_size: int
    finished: bool
    dropped: int
    epoch_ns: int
    opened_ns: int  # since 1970
    host: str
    program: str


class Fact(Enum):
    """What is true of the whole process."""

    USED_CUDA = 0
    MET_DEVICE_BUFFER = 1


class PythonLine(NamedTuple):
    file: str
    function: str
    number: int


class Site(NamedTuple):
    call: str
    form: str
    object_path: bytes
    address: int
    begun: int
    own_line: PythonLine | None  # the innermost in the user's own files
    library_line: PythonLine | None  # the innermost of all, unless that is the user's own


class Route(NamedTuple):
    name: str
    reason: str | None
    remedy: str | None


class Tally(NamedTuple):
    site: Site
    route: Route
    calls: int
    size: int
    nanoseconds: int
    errors: int
    waited_ns: int = 0  # for the default stream
    set_up_calls: int = 0
    set_up_ns: int = 0


class Event(NamedTuple):
    site: Site
    route: Route
    begin_ns: int
    end_ns: int  # 0 if it never ended
    size: int
    communicator: str
    mpi_error: int


def read_header(path: Path) -> RankFile | None:
    with path.open("rb") as file:
        header = file.read(FILE_HEADER.size)
    if len(header) < FILE_HEADER.size or not header.startswith(MAGIC):
        warn(f"{path} holds no records of ompi-nccl; it is left out")
        return None
    _, version, job, rank, size, finished, dropped, epoch, opened, *names = FILE_HEADER.unpack(
        header
    )
    if not 1 <= version <= VERSION:
        raise UserError(
            f"{path} has format version {version}, and this ompi-nccl reads versions 1 to "
            f"{VERSION}; use the ompi-nccl that ran the job"
        )
    host, program = (as_text(name.rstrip(b"\0")) for name in names)
    return RankFile(
        path, version, job, rank, size, finished != 0, dropped, epoch, epoch + opened, host, program
    )


def find_jobs(folder: Path, suffix: str) -> list[list[RankFile]]:
    """The files of each job under `folder`: jobs by their start, and their files by rank."""
    headers = filter(None, map(read_header, folder.rglob(f"job*-rank*{suffix}")))
    jobs = defaultdict(list)
    for file in sorted(headers, key=lambda file: file.opened_ns):
        jobs[file.job].append(file)
    return [sorted(files, key=lambda file: file.rank) for files in jobs.values()]


class Decoder:
    """Keeps the records that later ones refer to."""

    def __init__(self, version: int) -> None:
        self.site = struct.Struct(SITE_BY_VERSION[version])
        self.tally = struct.Struct(TALLY_BY_VERSION[version])
        self.texts: dict[int, bytes] = {}
        self.words: dict[int, dict[int, str]] = defaultdict(dict)
        self.sites: dict[int, Site] = {}

    def route(self, route: int, reason: int) -> Route:
        return Route(
            self.words[TABLE_ROUTE][route],
            self.words[TABLE_REASON].get(reason),
            self.words[TABLE_REMEDY].get(reason),
        )

    def line(self, file: int = 0, function: int = 0, number: int = 0) -> PythonLine | None:
        if not number:
            return None
        return PythonLine(as_text(self.texts[file]), as_text(self.texts[function]), number)

    def decode(self, tag: int, offset: int, body: bytes) -> Site | Tally | Event | Fact | None:
        if tag == TAG_EVENT:
            begin, end, size, site, name, route, reason, error = EVENT.unpack(body)
            text = as_text(self.texts[name])
            return Event(self.sites[site], self.route(route, reason), begin, end, size, text, error)
        if tag == TAG_TALLY:
            site, route, reason, *totals = self.tally.unpack(body)
            return Tally(self.sites[site], self.route(route, reason), *totals)
        if tag == TAG_SITE:
            address, path, kind, form, *lines, begun = self.site.unpack(body)
            forms = self.words[TABLE_FORM]
            call = self.words[TABLE_CALL][kind * len(forms) + form]
            python = self.line(*lines[:3]), self.line(*lines[3:])
            self.sites[offset] = Site(call, forms[form], self.texts[path], address, begun, *python)
            return self.sites[offset]
        if tag == TAG_FACT:
            return Fact(*FACT.unpack(body))
        if tag == TAG_WORD:
            table, index, word = WORD.unpack(body)
            self.words[table][index] = as_text(self.texts[word])
        elif tag == TAG_TEXT:
            self.texts[offset] = body
        else:
            raise KeyError(tag)
        return None


def read_records(file: RankFile) -> Iterator[Site | Tally | Event | Fact]:
    data = file.path.read_bytes()
    decoder = Decoder(file.version)
    position = FILE_HEADER.size
    try:
        while position < len(data):
            tag, size = RECORD_HEADER.unpack_from(data, position)
            if tag == TAG_END:
                return
            body = position + RECORD_HEADER.size
            if record := decoder.decode(tag, body, struct.unpack_from(f"{size}s", data, body)[0]):
                yield record
            position = body + (size + 7) // 8 * 8
    except (struct.error, KeyError, ValueError):
        warn(f"{file.path} is damaged at byte {position}; the rest of it is left out")
