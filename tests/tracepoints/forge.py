"""forge.py ORDER WORD [data|FORMATS]: prints a recording of one tracepoint, as a machine with that byte order
(little or big) and word size (4 or 8) would stream it. With `data`, prints only the sample's raw data,
in 128 bytes, and then the tracing data. With a number, it has that many formats."""
import struct
import sys

ORDER, WORD = {"little": "<", "big": ">"}[sys.argv[1]], int(sys.argv[2])
BARE = sys.argv[3:] == ["data"]
FORMATS = int(sys.argv[3]) if sys.argv[3:] and not BARE else 1
LONG = "i" if WORD == 4 else "q"


def pack(form, *values):
    return struct.pack(ORDER + form, *values)


def record(kind, misc, body):
    return pack("IHH", kind, misc, 8 + len(body)) + body


def padded(text, before=0):
    return text + bytes(-(before + len(text)) % 8)


def sized(text):
    return pack("Q", len(text)) + text


# A dynamic field has its bytes in place of a value; they go after all the others.
FIELDS = [
    ("unsigned short common_type", "H", 77), ("unsigned char common_flags", "B", 1),
    ("unsigned char common_preempt_count", "B", 2), ("int common_pid", "i", 100),
    ("u64 wide", "Q", 2**64 - 2), ("long word", LONG, -3), ("void * pointer", LONG.upper(), 0xC0001234),
    ("int negative", "i", -70000), ("short half", "h", -2), ("s8 byte", "b", -128), ("bool flag", "B", 1),
    ("char full[4]", "4s", b"abcd"), ("char comm[TASK_COMM_LEN]", "8s", b"a\x1b[2J\0xx"),
    ("u16 ports[2]", "2H", 80, 443), ("__u8 charge[4]", "4B", 65, 0, 200, 1),
    ("__data_loc char[] path", "I", b"/a/path\0"), ("__rel_loc char[] near", "I", b"close\0"),
    ("__data_loc u8[] bytes", "I", b"\1\2\3"), ("__data_loc char[] outside", "I", 16 << 16 | 4000),
]
fixed = sum(struct.calcsize(ORDER + form) for _, form, *_ in FIELDS)
raw, tail, text = b"", b"", "name: probe\nID: 77\nformat:\n"
for name, form, *values in FIELDS:
    if "_loc" in name and isinstance(values[0], bytes):
        start = fixed + len(tail) - (len(raw) + 4 if "__rel" in name else 0)
        tail += values[0]
        values = [len(values[0]) << 16 | start]
    text += "\tfield:%s;\toffset:%d;\tsize:%d;\tsigned:%d;\n" % (
        name, len(raw), struct.calcsize(ORDER + form), form[-1] in "bhiq")
    text += "\n" * name.endswith("common_pid")
    raw += pack(form, *values)
raw = padded(raw + tail, 4)
text += '\nprint fmt: "wide=%llu word=%ld negative=%d path=%s", '
text += "REC->wide, REC->word, REC->negative, __get_str(path)\n"
tracing = b"\x17\x08Dtracing0.6\0" + bytes([ORDER == ">", WORD]) + pack("I", 4096)
tracing += b"header_page\0" + sized(b"") + b"header_event\0" + sized(b"")
tracing = padded(tracing + pack("II", 0, 1) + b"test\0" + pack("I", FORMATS)
                 + sized(text.encode()) + sized(b"") * (FORMATS - 1) + bytes(16))

# The samples have IP, TID, TIME, PERIOD and RAW.
attr = pack("IIQQQ", 2, 96, 77, 1, 0x507).ljust(96, b"\0")
whole = pack("QQ", int.from_bytes(b"PERFILE2", "little"), 16) + record(64, 0, attr + pack("Q", 1))
whole += record(66, 0, pack("II", len(tracing), 0)) + tracing
whole += record(9, 2, pack("QIIQQI", 0x1000, 100, 100, 10**10, 1, len(raw)) + raw)
sys.stdout.buffer.write(raw.ljust(128, b"\0") + tracing if BARE else whole)
