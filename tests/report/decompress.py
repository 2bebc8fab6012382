"""decompress.py FILE PLAIN: rewrites a file from `perf record -z` without compression.

perf 6.1 has no command for this. It needs libzstd, and a little-endian file with no hardware trace.
"""
import ctypes
import os
import struct
import sys


class Buffer(ctypes.Structure):
    _fields_ = [("data", ctypes.c_char_p), ("size", ctypes.c_size_t), ("used", ctypes.c_size_t)]


zstd = ctypes.CDLL("libzstd.so.1")
zstd.ZSTD_createDStream.restype = ctypes.c_void_p
stream = ctypes.c_void_p(zstd.ZSTD_createDStream())
room = ctypes.create_string_buffer(1 << 18)


def inflate(piece):
    source, full = Buffer(piece, len(piece), 0), True
    while full or source.used < source.size:
        target = Buffer(ctypes.cast(room, ctypes.c_char_p), len(room), 0)
        if zstd.ZSTD_decompressStream(stream, ctypes.byref(target), ctypes.byref(source)) < 0:
            sys.exit("the compressed data is damaged")
        full = target.used == target.size
        yield room[:target.used]


def records(data):
    """The whole records that the data starts with."""
    at = 0
    while at + 8 <= len(data):
        kind, size = struct.unpack_from("<I2xH", data, at)
        if size < 8 or at + size > len(data):
            return
        yield kind, data[at:at + size]
        at += size


if len(sys.argv) != 3:
    sys.exit(__doc__)
with open(sys.argv[1], "rb") as file:
    old = file.read()
if old[:16] != b"PERFILE2" + struct.pack("<Q", 104):
    sys.exit("it is not a little-endian perf.data file")
start, size = struct.unpack_from("<QQ", old, 40)
new, waiting = bytearray(old[:start]), b""
for kind, record in records(old[start:start + size]):
    if kind not in (81, 83):
        new += record
        continue
    # The pieces are of one stream, and the records in it straddle them.
    waiting += b"".join(inflate(record[8:] if kind == 81 else record[16:16 + struct.unpack_from("<Q", record, 8)[0]]))
    whole = b"".join(inner for _, inner in records(waiting))
    new += whole
    waiting = waiting[len(whole):]
end = len(new)
struct.pack_into("<Q", new, 48, end - start)
new += old[start + size:]
for at in range(end, end + 16 * bin(int.from_bytes(old[72:104], "little")).count("1"), 16):
    struct.pack_into("<Q", new, at, struct.unpack_from("<Q", new, at)[0] + end - start - size)
os.umask(0o077)
with open(sys.argv[2], "wb") as file:
    file.write(new)
