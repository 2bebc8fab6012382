"""forge.py OUTPUT [OPTION...] <SCRIPT: writes a perf.data file whose right report is known.

Options: pipe (the stream form), big (big-endian), attr=N (the attr's size), fields (every field
that a sample can have), extras (records and a feature that no reader knows), flags=N (more of the
attr's flags), later=BIT (a last field of each sample, with that bit of sample_type), zstd=TYPE
(compressed, in records of type 81 or 83).

Each line of the script is a command; numbers are Python expressions, and texts take \\xNN escapes.
Time passes by a millisecond a record, from 10 seconds.
    event NAME                  adds an event, and makes it that of the samples that follow
    waits NAME                  the same for an event of time off the CPU, as record --off-cpu has
    use INDEX                   the same for an earlier event
    rename NAME                 gives the current event a new name from here on
    host NAME RELEASE           where it was recorded; here by default
    arch NAME                   its machine, as uname names it; x86_64 by default
    buildid PATH HEX            an entry of the table of build ids
    task PID [TID [CPU]]        whose records follow
    time NANOSECONDS
    comm NAME, exec NAME
    fork PID [TID]              by the current task
    map START SIZE OFFSET PATH [BUILD_ID | INODE GENERATION]
    map-data START SIZE OFFSET PATH
                                a mapping that cannot run, as perf record -d stores it
    load BASE PATH              maps an ELF file's code as the loader would
    kernel START                where _text was
    data ADDRESS                the data address of the samples that follow
    sample PERIOD ADDRESS...    innermost first; an address from 2**63 up is the kernel's
    chain PERIOD ADDRESS...     the same, but every address is the user's
    sweep START SIZE            a sample of period 1 at each address
    count NUMBER                the current thread's count of the event, as record -s stores it
    deferred PERIOD COOKIE ADDRESS...
                                a sample in the kernel, whose user frames come later
    callers COOKIE ADDRESS...   those frames
    ksymbol START SIZE NAME     kernel code is loaded, as a BPF program is
    ksymbol-gone START SIZE NAME
    exit                        of the current task
    lost COUNT
    lost-samples COUNT          the total that perf adds as it ends
    round
    again COUNT                 the last record, that many more times
"""
import os
import shlex
import struct
import subprocess
import sys

options = dict((word + "=").split("=")[:2] for word in sys.argv[2:])
ORDER = ">" if "big" in options else "<"
ATTR_SIZE = int(options.get("attr", 128))
FIELDS = "fields" in options
KERNEL, USER = 1, 2
events, records, build_ids, counts, configs = [], [], [], {}, {}
host, release = os.uname().nodename.encode(), os.uname().release.encode()
arch = b"x86_64"
pid = tid = 100
cpu = event = data = 0
time = 10 * 10**9


def pack(form, *values):
    return struct.pack(ORDER + form, *values)


def padded(text):
    return text + bytes(8 - len(text) % 8)


def sized(text):
    return pack("I", len(padded(text))) + padded(text)


def record(kind, misc, body):
    return pack("IHH", kind, misc, 8 + len(body)) + body


def add(kind, misc, body):
    global time
    if kind != 9:
        body += pack("IIQ", pid, tid, time) + pack("QQ", event + 1, 0) * FIELDS
        body += pack("IIQ", cpu, 0, event + 1)
    records.append(record(kind, misc, body))
    time += 10**6


def attr(index):
    # IP, TID, TIME, ADDR, CALLCHAIN, CPU, PERIOD and IDENTIFIER; or all up to CODE_PAGE_SIZE.
    sample_type = 2**24 - 1 if FIELDS else 0x101AF
    sample_type |= ("later" in options) << int(options.get("later", 0))
    flags = 1 << (63 - 18 if "big" in options else 18)  # sample_id_all
    flags |= int(options.get("flags", 0))
    whole = pack("IIQQQQQ", 1, ATTR_SIZE, configs.get(index, index), 1, sample_type, 7 * FIELDS, flags) + bytes(24)
    whole += pack("QQIIQ", 8, 3, 16, 0, 1) * FIELDS
    return whole.ljust(ATTR_SIZE, b"\0")[:ATTR_SIZE]


def sample(period, *addresses, kernel_from=2**63, cookie=None):
    chain, mode = [], None
    for address in addresses:
        if mode != (KERNEL if address >= kernel_from else USER):
            mode = KERNEL if address >= kernel_from else USER
            chain.append(2**64 - (128 if mode == KERNEL else 512))
        chain.append(address)
    if cookie:
        chain += [2**64 - 640, cookie]
    body = pack("QQIIQQ", event + 1, addresses[0], pid, tid, time, data)
    body += pack("QQ", event + 1, 0) * FIELDS + pack("IIQ", cpu, 0, period)
    counts[event] = counts.get(event, 0) + period
    body += pack("4Q", counts[event], 8, 9, event + 1) * FIELDS
    body += pack("%dQ" % (len(chain) + 1), len(chain), *chain)
    if FIELDS:  # raw, branches, no user registers or stack, and what follows those
        body += pack("I", 12) + b"r" * 12 + pack("4Q", 1, 2, 3, 0) + pack("QQ", 0, 0)
        body += pack("10Q", 5, 6, 7, 2, 8, 9, 10, 4096, 4096, 0)
    body += pack("Q", 7) * ("later" in options)
    add(9, KERNEL if addresses[0] >= kernel_from else USER, body)


def mapping(start, size, offset, path, *identity, flags=0):
    if len(identity) == 1:
        build_id = bytes.fromhex(identity[0].decode())
        misc, file = USER | 1 << 14, bytes([len(build_id), 0, 0, 0]) + build_id.ljust(20, b"\0")
    else:
        misc, file = USER, pack("IIQQ", 0, 0, *map(int, identity or (0, 0)))
    add(10, misc | flags, pack("IIQQQ", pid, tid, start, size, offset) + file + pack("II", 5, 2) + padded(path))


def load(base, path, *identity):
    with open(path, "rb") as file:
        elf = file.read()
    order, wide = "<>"[elf[5] - 1], elf[4] == 2
    table, size, count = struct.unpack_from(order + ("32xQ14xHH" if wide else "28xI10xHH"), elf)
    for at in range(table, table + size * count, size):
        if wide:
            kind, flags, offset, address, length = struct.unpack_from(order + "IIQQ8xQ", elf, at)
        else:
            kind, offset, address, length, flags = struct.unpack_from(order + "III4xI4xI", elf, at)
        if kind == 1 and flags & 1:
            slack = address % 4096
            mapping(base + address - slack, (length + slack + 4095) // 4096 * 4096, offset - slack,
                    os.path.abspath(path), *identity)


def compressed(kind, plain):
    """One frame with no end, as perf leaves it, in pieces that split both blocks and records."""
    head, tail = plain[:-100000], plain[-100000:]
    frame = b"\x28\xb5\x2f\xfd\x00\x58"
    for at in range(0, len(head), 1 << 16):  # stored blocks leave the decoder's state as it began
        block = head[at:at + (1 << 16)]
        frame += (len(block) << 3).to_bytes(3, "little") + block
    block = subprocess.check_output(["zstd", "-1", "--no-check", "--no-content-size"], input=tail)[6:]
    pieces = [frame[at:at + 1001] for at in range(0, len(frame), 1001)]
    pieces.append(bytes([block[0] & ~1]) + block[1:])  # not marked as the last block
    if kind == 83:
        pieces = [pack("Q", len(piece)) + piece + bytes(-len(piece) % 8) for piece in pieces]
    return b"".join(record(kind, 0, piece) for piece in pieces)


def numbers(words):
    return [eval(word, {}) for word in words]


for line in sys.stdin:
    command, *words = shlex.split(line.replace("\\", "\\\\")) or [""]
    texts = [word.encode().decode("unicode_escape").encode("latin-1") for word in words]
    if command in ("event", "waits"):
        event = len(events)
        configs[event] = 10 if command == "waits" else event
        events.append(texts[0])
    elif command == "use":
        event = int(words[0])
    elif command == "rename":
        records.append(record(78, 0, pack("QQ", 2, event + 1) + padded(texts[0])))
    elif command == "host":
        host, release = texts
    elif command == "arch":
        arch, = texts
    elif command == "buildid":
        build_ids.append((KERNEL if words[0][0] == "[" else USER,
                          pack("i", -1) + bytes.fromhex(words[1]).ljust(24, b"\0") + padded(texts[0])))
    elif command == "task":
        pid, tid, cpu = numbers(words + [words[0], "0"][len(words) - 1:])
    elif command == "time":
        time, = numbers(words)
    elif command == "data":
        data, = numbers(words)
    elif command in ("comm", "exec"):
        add(3, (command == "exec") << 13, pack("II", pid, tid) + padded(texts[0]))
    elif command == "fork":
        add(7, 0, pack("IIIIQ", int(words[0]), pid, int(words[-1]), tid, time))
    elif command == "map":
        mapping(*numbers(words[:3]), *texts[3:])
    elif command == "map-data":
        mapping(*numbers(words[:3]), texts[3], flags=1 << 13)
    elif command == "load":
        load(*numbers(words[:1]), *texts[1:])
    elif command == "kernel":
        start, = numbers(words)
        add(1, KERNEL, pack("iIQQQ", -1, 0, start, 2**64 - 1 - start, start) + padded(b"[kernel.kallsyms]_text"))
    elif command == "sample":
        sample(*numbers(words))
    elif command == "chain":
        sample(*numbers(words), kernel_from=2**64)
    elif command == "deferred":
        period, cookie, *addresses = numbers(words)
        sample(period, *addresses, cookie=cookie)
    elif command == "callers":
        cookie, *addresses = numbers(words)
        add(22, USER, pack("%dQ" % (len(addresses) + 2), cookie, len(addresses), *addresses))
    elif command in ("ksymbol", "ksymbol-gone"):
        add(17, 0, pack("QIHH", *numbers(words[:2]), 1, command != "ksymbol") + padded(texts[2]))
    elif command == "exit":
        add(4, 0, pack("IIIIQ", pid, 1, tid, 1, time))
    elif command == "sweep":
        start, size = numbers(words)
        for address in range(start, start + size):
            sample(1, address)
    elif command == "count":
        add(8, 0, pack("IIQ", pid, tid, int(words[0])))
    elif command == "lost":
        add(2, 0, pack("QQ", event + 1, int(words[0])))
    elif command == "lost-samples":
        add(13, 0, pack("Q", int(words[0])))
    elif command == "round":
        records.append(record(68, 0, b""))
    elif command == "again":
        records.append(records[-1] * int(words[0]))
    elif command:
        sys.exit("forge.py: no command " + command)
    if "extras" in options and records:
        add(60, 0, b"unknown!")
        records.append(record(200, 0, b"unknown!"))

features = {2: b"".join(record(67 * ("pipe" in options), *entry) for entry in build_ids),
            3: sized(host), 4: sized(release), 6: sized(arch), 7: pack("II", 4, 4),
            12: pack("II", len(events), ATTR_SIZE) + b"".join(
                attr(i) + pack("I", 1) + sized(name) + pack("Q", i + 1) for i, name in enumerate(events))}
if "extras" in options:
    features[60] = b"unknown!"
magic = pack("Q", int.from_bytes(b"PERFILE2", "little"))
body = b"".join(records)
if "zstd" in options:
    body = compressed(int(options["zstd"]), body)
    features = dict(sorted({**features, 27: pack("5I", 0, 1, 1, 1, 1 << 20)}.items()))
if "pipe" in options:
    whole = magic + pack("Q", 16)
    whole += b"".join(record(64, 0, attr(i) + pack("Q", i + 1)) for i in range(len(events)))
    whole += features.pop(2)
    whole += b"".join(record(80, 0, padded(pack("Q", bit) + text)) for bit, text in features.items()) + body
else:
    ids = 104 + len(events) * (ATTR_SIZE + 16)
    start = ids + 8 * len(events)
    whole = magic + pack("12Q", 104, ATTR_SIZE + 16, 104, ids - 104, start, len(body), 0, 0,
                         sum(1 << bit for bit in features), 0, 0, 0)
    whole += b"".join(attr(i) + pack("QQ", ids + 8 * i, 8) for i in range(len(events)))
    whole += b"".join(pack("Q", i + 1) for i in range(len(events))) + body
    at = len(whole) + 16 * len(features)
    for text in features.values():
        whole += pack("QQ", at, len(text))
        at += len(text)
    whole += b"".join(features.values())
with open(sys.argv[1], "wb") as output:
    output.write(whole)
