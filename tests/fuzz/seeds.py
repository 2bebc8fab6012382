"""seeds.py KIND ARGUMENT...: prints a small seed, where a real one would be too large to mutate well."""
import struct
import subprocess
import sys


def go(magic, order, word, text):
    """Four functions of 96 bytes from `text` on, in the layout of Go 1.16, 1.18 or 1.20."""
    magic, text, word = int(magic, 0), int(text, 0), "Q" if word == "8" else "I"
    relative = magic != 0xFFFFFFFA
    unit, base = ("I", 0) if relative else (word, text)
    names = [b"main.main\0", b"runtime.systemstack\0", b"runtime.goexit\0", b"time.now\0"]
    depths = b"\0" + bytes([2, 4, 48, 80, 47, 12, 0])
    index, entries = b"", b""
    for n in range(len(names) + 1):
        at = struct.calcsize(order + unit) * 2 * (len(names) + 1) + len(entries)
        index += struct.pack(order + 2 * unit, base + 96 * n, at)
        entries += struct.pack(order + unit + "4I", base + 96 * n, len(b"".join(names[:n])), 0, 0, 1)
    form = order + "I4B" + word * (7 + relative)
    start, names = struct.calcsize(form), b"".join(names)
    offsets = [start] + [start + len(names)] * 3 + [start + len(names) + len(depths)]
    header = struct.pack(form, magic, 0, 0, 1, struct.calcsize(order + word), 4, 0, *[text] * relative, *offsets)
    return header + names + depths + index + entries


def jitdump(order):
    """Two loads, a move, a load over the first, a record of debug information, and the end."""
    def record(kind, time, body):
        return struct.pack(order + "IIQ", kind, 16 + len(body), time) + body

    def load(time, address, name):
        return record(0, time, struct.pack(order + "II4Q", 1, 1, address, address, 8, time) + name + bytes(9))

    return (struct.pack(order + "6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 1, 0) + load(2, 0x100, b"JS:*first")
            + load(3, 0x108, b"second") + record(1, 4, struct.pack(order + "II5Q", 1, 1, 0x200, 0x100, 0x200, 8, 2))
            + load(5, 0x104, b"third") + record(2, 6, bytes(16)) + record(3, 7, b""))


def headless():
    """The ELF file on standard input, with no section headers, as sstrip leaves it."""
    file = bytearray(sys.stdin.buffer.read())
    place, size, count = (32, 4, 48) if file[4] == 1 else (40, 8, 60)
    end = int.from_bytes(file[place:place + size], "little")
    file[place:place + size], file[count:count + 4] = bytes(size), bytes(4)
    return file[:end]


def compressed(kind, how):
    """The stream on standard input, with all after its attr in records of type 81 or 83. In a stored
    block, a mutation reaches the records within."""
    stream = sys.stdin.buffer.read()
    start = 16 + struct.unpack_from("H", stream, 22)[0]
    frame = b"\x28\xb5\x2f\xfd\x00\x58" + (len(stream) - start << 3).to_bytes(3, "little") + stream[start:]
    if how == "packed":
        frame = subprocess.check_output(["zstd", "--no-check"], input=stream[start:])
    pieces = [frame[at:at + 1001] for at in range(0, len(frame), 1001)]
    if kind == "83":
        pieces = [struct.pack("Q", len(piece)) + piece + bytes(-len(piece) % 8) for piece in pieces]
    return stream[:start] + b"".join(struct.pack("IHH", int(kind), 0, 8 + len(piece)) + piece for piece in pieces)


sys.stdout.buffer.write(globals()[sys.argv[1]](*sys.argv[2:]))
