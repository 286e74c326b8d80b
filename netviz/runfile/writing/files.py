"""The two files that a writer appends to: the journal, and the draft of the .npz."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import msgspec
from numpy.lib import format as npy
from zlib_ng.zlib_ng import crc32, crc32_combine

from netviz.basics.arrays import Array
from netviz.basics.files import UnbufferedFile
from netviz.runfile.header import Header, encode_header
from netviz.runfile.journal import FIRST_ROW, MAGIC, WORD, Mode, is_drafted
from netviz.runfile.paths import RunFiles
from netviz.runfile.series import SNAPSHOTS
from netviz.runfile.table import Table, blocks, raw

type Tables = Mapping[str, Table | Array]


class Journal:
    """The journal's file, open for writing."""

    def __init__(self, files: RunFiles) -> None:
        self.draft = Draft(files.draft)
        self._path, self._file = files.journal, UnbufferedFile(files.journal, "w")
        self._end = 0
        self._slots: list[tuple[bytes, int]] = []

    @property
    def size(self) -> int:
        return self._end + self.draft.size

    def write(self, mode: Mode, arrays: Mapping[str, Array], header: Header | None = None) -> None:
        arrays = dict(arrays)
        if header is not None:
            arrays["header"] = encode_header(header)
        index = msgspec.json.encode((mode, [(name, a.dtype.str, a.shape) for name, a in arrays.items()]))
        index = WORD.pack(len(index)) + index
        frame = WORD.pack(crc32(index)) + index
        crc = self.draft.add(arrays.pop(SNAPSHOTS.name)) if is_drafted(mode, arrays) else 0
        self._file.seek(self._place(frame) if mode == "provisional" else self._end)
        self._file.put(frame if self._end else MAGIC + frame)
        for data in map(raw, arrays.values()):
            crc = crc32(data, crc)
            self._file.put(data)
        self._file.put(WORD.pack(crc))
        self._end = max(self._end, self._file.tell())

    def close(self) -> None:
        self.draft.close()
        self._file.close()

    def reopen(self) -> None:
        self.draft.reopen()
        self._file = UnbufferedFile(self._path, "r+")

    def _place(self, frame: bytes) -> int:
        """Where to write a provisional record.

        Two slots take turns, so one is whole while the other is written.
        """
        self._slots = [slot for slot in self._slots if slot[0] == frame]
        self._slots.append(self._slots.pop(0) if len(self._slots) == 2 else (frame, self._end))
        return self._slots[-1][1]


class Draft:
    """The .npz in the making. Snapshots are its first member, and go to their final place as they come."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, UnbufferedFile(path, "w")
        self._file.seek(FIRST_ROW)
        self.rows = self.size = self._crc = 0

    def add(self, snapshots: Array) -> int:
        """Append snapshots, and return their checksum."""
        data = raw(snapshots)
        crc = crc32(data)
        self._file.put(data)
        self._crc = crc32_combine(self._crc, crc, snapshots.nbytes)
        self.rows += len(snapshots)
        self.size += snapshots.nbytes
        return crc

    def finish(self, header: Header, tables: Tables) -> None:
        """Complete the .npz with the header and the other tables.

        The snapshots among `tables` are those that were added. They stay readable if this fails.
        """
        rest = {"header": encode_header(header), **tables}
        first = ZipInfo(f"{SNAPSHOTS.name}.npy")
        layout = _layout(rest.pop(SNAPSHOTS.name))
        first.header_offset = 0
        first.CRC = crc32_combine(crc32(layout), self._crc, self.size)
        first.file_size = first.compress_size = len(layout) + self.size
        with self._path.open("r+b") as file:
            file.write(first.FileHeader(zip64=True) + layout)
            assert file.tell() == FIRST_ROW
            file.seek(FIRST_ROW + self.size)
            with ZipFile(file, "w") as archive:
                archive.filelist.append(first)
                for name, table in rest.items():
                    _add_member(archive, name, table)

    def close(self) -> None:
        self._file.close()

    def reopen(self) -> None:
        self._file = UnbufferedFile(self._path, "r+")
        self._file.seek(FIRST_ROW + self.size)


def _add_member(archive: ZipFile, name: str, table: Table | Array) -> None:
    with archive.open(ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
        member.write(_layout(table))
        member.writelines(map(raw, blocks(table)))


def _layout(table: Table | Array) -> bytes:
    fields: dict[str, Any] = {"descr": table.dtype.str, "fortran_order": False, "shape": table.shape}
    layout = BytesIO()
    npy.write_array_header_1_0(layout, fields)
    return layout.getvalue()
