"""Reading a finished run: a plain .npz whose members are left in place."""

import shutil
import struct
import tempfile
from functools import cache, partial
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from numpy.lib import format as npy

from netviz.basics.messages import file_size
from netviz.errors import NetvizError
from netviz.runfile.header import MAX_UNPACKED_BYTES, Header, decode_header
from netviz.runfile.table import OpenFile, Table

# The end of a zip member's local header: the lengths of its name and of its extra field.
LOCAL_HEADER = struct.Struct("<26xHH")
DESCRIPTOR = 24
"""The most bytes that a zip may put between one member and the next."""


def read_archive(opened: OpenFile) -> tuple[Header, dict[str, Table]]:
    with ZipFile(opened.file) as archive:
        if "header.npy" not in archive.namelist():
            raise NetvizError("it is not a netviz run (it has no netviz header)")
        _check_directory(opened, archive)
        if any(member.compress_type != ZIP_STORED for member in archive.infolist()):
            return read_archive(OpenFile(_unpacked(archive), opened.name))
        # The header goes first: a foreign or newer file may hold arrays that this version cannot read.
        header = decode_header(_table(opened, archive.getinfo("header.npy")).read().tobytes())
        members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
        return header, {name: _table(opened, member) for name, member in members.items() if name != "header"}


def _check_directory(opened: OpenFile, archive: ZipFile) -> None:
    """Check that a zip's directory matches its members.

    No checksum covers a zip's directory, and damage there would make a table vanish in silence.
    """
    members = sorted(archive.infolist(), key=lambda member: member.header_offset)
    ends = [0, *(_start(opened, member) + member.compress_size for member in members)]
    starts = [*(member.header_offset for member in members), archive.start_dir]
    if any(not 0 <= start - end <= DESCRIPTOR for start, end in zip(starts, ends, strict=True)):
        raise ValueError("its directory does not match its contents")
    for member in members:
        archive.open(member).close()  # compares the name with the member's own


def _start(opened: OpenFile, member: ZipInfo) -> int:
    lengths: tuple[int, int] = LOCAL_HEADER.unpack(opened.read(member.header_offset, LOCAL_HEADER.size))
    return member.header_offset + LOCAL_HEADER.size + sum(lengths)


def _table(opened: OpenFile, member: ZipInfo) -> Table:
    start = _start(opened, member)
    opened.file.seek(start)
    wide = npy.read_magic(opened.file) != (1, 0)
    read_layout = npy.read_array_header_2_0 if wide else npy.read_array_header_1_0
    shape, fortran_order, dtype = read_layout(opened.file)
    if fortran_order or not shape:
        raise ValueError(f"{member.filename} is not an array of rows")
    table, offset = Table(dtype, shape[1:]), opened.file.tell()
    found = min(start + member.file_size, opened.size) - offset
    if shape[0] * table.row_bytes != found:
        raise ValueError(f"{member.filename} claims the shape {shape} but holds {file_size(found)}")
    table.extend(opened, offset, shape[0])
    table.verify = cache(partial(_verify, opened, start, member))
    return table


def _verify(opened: OpenFile, start: int, member: ZipInfo) -> None:
    if opened.checksum(start, member.file_size) != member.CRC:
        raise opened.unreadable(f"it is damaged ({member.filename} fails its checksum)")


def _unpacked(archive: ZipFile) -> IO[bytes]:
    """A nameless copy of a compressed archive with its members stored, so that they can be read in part."""
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_UNPACKED_BYTES:
        limit = file_size(MAX_UNPACKED_BYTES)
        raise NetvizError(f"it unpacks to {file_size(size)} and the limit is {limit}. Save it uncompressed")
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the OpenFile that gets it closes it)
    try:
        with ZipFile(file, "w") as copy:
            for member in archive.infolist():
                if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                    raise ValueError(f"{member.filename} is packed in a way that NumPy never uses")
                with (
                    archive.open(member) as packed,
                    copy.open(member.filename, "w", force_zip64=True) as flat,
                ):
                    shutil.copyfileobj(packed, flat)
    except BaseException:
        file.close()
        raise
    file.flush()
    return file
