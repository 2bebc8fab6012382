"""kernel-functions.py STEP <KALLSYMS: prints ADDRESS NAME for the first and the last byte of every
STEPth function before _etext. Of the names for one address, the last holds."""
import sys

names = {}
for address, kind, name, *_ in map(str.split, sys.stdin):
    if kind in "tTwW" and not name.startswith("$"):
        names[int(address, 16)] = name
    if name == "_etext":
        break
starts = sorted(names)
for start, end in list(zip(starts, starts[1:]))[::int(sys.argv[1])]:
    if end - start < 1 << 20:
        print("%x %s\n%x %s" % (start, names[start], end - 1, names[start]))
