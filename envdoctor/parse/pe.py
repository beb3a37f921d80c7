"""What Windows' loader reads in a 64-bit DLL or .pyd file (Microsoft's "PE Format").

Only the parts that are asked for are read, so a library's size does not matter. A malformed file
raises ValueError, with the cause.
"""

from __future__ import annotations

import struct
from typing import Callable, Iterator, NamedTuple

from envdoctor.parse.binary import LARGEST_READ, Binary, Import, OtherClass

_HEADER_POINTER = 0x3C
# Signature, Machine, NumberOfSections, SizeOfOptionalHeader, and the optional header's Magic
_HEADER = struct.Struct("<4sHH12xH2xH")
_OPTIONAL_HEADER_START = 24
_DIRECTORY_COUNT = 108  # Its offset in the optional header. The directories follow it.
_DIRECTORY = struct.Struct("<I4x")  # VirtualAddress
_SECTION = struct.Struct("<8sIIII16x")  # the fields of _Section
_IMPORTED_DLL = struct.Struct("<I8xII")  # Import Lookup Table, Name, Import Address Table
_DELAYED_DLL = struct.Struct("<4xI24x")  # Name
_IMPORTED_SYMBOL = struct.Struct("<Q")
_EXPORTS = struct.Struct("<16xIIIII4x")  # the fields of _Exports

# Data directories
_EXPORT_TABLE = 0
_IMPORT_TABLE = 1
_DELAY_IMPORT_TABLE = 13

_PE32_PLUS = 0x20B
_BY_ORDINAL = 1 << 63
_HINT_SIZE = 2
_MACHINES = {0x8664: "x86_64", 0xAA64: "aarch64"}

# Limits that keep a damaged file from costing much time or memory
_MOST_SECTIONS = 1000
_LONGEST_NAME = 1 << 14
_MOST_DLLS = 2000
_MOST_IMPORTS = 200_000


class _Section(NamedTuple):
    """A row of the section table."""

    name: bytes
    size_in_memory: int
    address: int
    size_in_file: int
    offset: int


class _Exports(NamedTuple):
    """The header of the export table."""

    first_ordinal: int
    address_count: int
    name_count: int
    addresses: int
    names: int


class Pe(Binary):
    """A PE file, whose parts are read as they are asked for.

    A symbol that is imported by its ordinal is named like `#12`.
    """

    constants_section = ".rdata"
    gpu_section = ".nv_fatb"  # A section's name is cut to eight bytes.

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        """Read the file's headers. `read` takes a length and an offset, like pread."""
        super().__init__(read, size)
        # A file that ends within this mark passes, and is then reported as cut short.
        if not b"MZ".startswith(self._block[:2]):
            raise ValueError("not a Windows library")
        start = self._word(_HEADER_POINTER)
        signature, machine, section_count, optional_size, magic = _HEADER.unpack(
            self.read(start, _HEADER.size)
        )
        if signature != b"PE\0\0":
            raise ValueError("not a Windows library")
        if magic != _PE32_PLUS:
            raise OtherClass("not a 64-bit Windows library")
        if section_count > _MOST_SECTIONS:
            raise ValueError("its section table is implausibly large")
        self.machine = _MACHINES.get(machine, f"PE machine {machine:#x}")
        self._optional_header = start + _OPTIONAL_HEADER_START
        table = self.read(self._optional_header + optional_size, section_count * _SECTION.size)
        self._sections = [_Section(*fields) for fields in _SECTION.iter_unpack(table)]
        for section in self._sections:
            if section.size_in_file:
                self._require_within_file(section.offset, section.size_in_file)
        self._exports: _Exports | None = None
        self._exported_names: dict[int, bytes] = {}
        """Those that were read, by their index. Every search begins with the same ones."""

    def section(self, name: str) -> tuple[int, int] | None:
        """Return the offset and size of a section, or None if there is none of this name."""
        for section in self._sections:
            if section.name.rstrip(b"\0") == name.encode():
                return section.offset, min(section.size_in_memory, section.size_in_file)
        return None

    def _directory(self, number: int) -> int:
        """Return the address of one of the loader's tables, or 0 if the file has none."""
        count_offset = self._optional_header + _DIRECTORY_COUNT
        if number >= self._word(count_offset):
            return 0
        return self._word(count_offset + 4 + number * _DIRECTORY.size)

    def _offset(self, address: int) -> int:
        """Return the offset in the file of an address that is relative to the loaded image."""
        for section in self._sections:
            if 0 <= address - section.address < section.size_in_file:
                return address - section.address + section.offset
        raise ValueError("its imports or exports are damaged")

    def _string(self, address: int) -> bytes:
        """Return the string that begins at this address."""
        offset = self._offset(address)
        for length in (256, _LONGEST_NAME):
            text, end, _ = self.read(offset, min(length, self.size - offset)).partition(b"\0")
            if end:
                return text
        raise ValueError("a name in it has no end")

    def _name(self, address: int) -> str:
        """Return the name of a DLL or a symbol that begins at this address."""
        return self._string(address).decode(errors="replace")

    def _rows(self, address: int, layout: struct.Struct, most: int) -> Iterator[tuple[int, ...]]:
        """Yield the rows of a table that ends with a row of zeros; none for the address 0."""
        if not address:
            return
        start = self._offset(address)
        for index in range(most + 1):
            row = layout.unpack(self.read(start + index * layout.size, layout.size))
            if not any(row):
                return
            yield row
        raise ValueError("its import table is implausibly large")

    def needed(self) -> list[str]:
        """Return the names of the DLLs without which it does not load, in the loader's order."""
        rows = self._rows(self._directory(_IMPORT_TABLE), _IMPORTED_DLL, _MOST_DLLS)
        return [self._name(name) for _, name, _ in list(rows)]

    def delayed(self) -> list[str]:
        """Return the names of the DLLs that it loads only when it first calls into them."""
        rows = self._rows(self._directory(_DELAY_IMPORT_TABLE), _DELAYED_DLL, _MOST_DLLS)
        return [self._name(name) for (name,) in list(rows)]

    def imports(self, is_wanted: Callable[[str], bool] = bool) -> list[Import]:
        """Return the symbols without which it does not load, from the DLLs that are wanted."""
        found: list[Import] = []
        bytes_left = LARGEST_READ
        dlls = self._rows(self._directory(_IMPORT_TABLE), _IMPORTED_DLL, _MOST_DLLS)
        for lookup_table, name, address_table in list(dlls):
            library = self._name(name)
            if not is_wanted(library):
                continue
            most = _MOST_IMPORTS - len(found)
            for (entry,) in list(self._rows(lookup_table or address_table, _IMPORTED_SYMBOL, most)):
                if entry & _BY_ORDINAL:
                    symbol = f"#{entry & 0xFFFF}"
                else:
                    symbol = self._name(entry + _HINT_SIZE)
                bytes_left -= len(symbol)  # Names may overlap, and add up to more than the file.
                if bytes_left < 0:
                    raise ValueError("its import table is implausibly large")
                found.append((symbol, library))
        return found

    def exports(self, symbol: str) -> bool:
        """Whether it defines this symbol for other files to use."""
        table = self._export_table()
        if symbol.startswith("#") and symbol[1:].isdecimal():
            index = int(symbol[1:]) - table.first_ordinal
            if not 0 <= index < table.address_count:
                return False
            return self._word(self._offset(table.addresses) + 4 * index) != 0
        # The names are sorted, and the loader searches them in the same way.
        wanted = symbol.encode()
        low, high = 0, table.name_count
        while low < high:
            middle = (low + high) // 2
            name = self._exported_name(table, middle)
            if name == wanted:
                return True
            if name < wanted:
                low = middle + 1
            else:
                high = middle
        return False

    def _export_table(self) -> _Exports:
        """Return the header of the export table, or that of an empty one if it has none."""
        if self._exports is None:
            address = self._directory(_EXPORT_TABLE)
            header = bytes(_EXPORTS.size)
            if address:
                header = self.read(self._offset(address), _EXPORTS.size)
            self._exports = _Exports(*_EXPORTS.unpack(header))
        return self._exports

    def _exported_name(self, table: _Exports, index: int) -> bytes:
        """Return the name at this index of the export table."""
        if index not in self._exported_names:
            address = self._word(self._offset(table.names) + 4 * index)
            self._exported_names[index] = self._string(address)
        return self._exported_names[index]
