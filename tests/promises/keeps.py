"""keeps.py OLD NEW [PERCENT]: NEW has every JSON field of OLD, with its type and its value.

NEW may have more fields. PERCENT is for two runs of a command: how far their counts may differ.
"""
import json
import sys

PROSE = {"reason", "description", "warnings"}
CHANCE = {"event-runtime", "metric-value", "metric-unit", "variance", "stddev", "interval", "thread",
          "trimmed-stddev", "host", "cpu-model"}
FIGURES = {"counter-value", "count", "min", "max", "baseline", "change", "change-low", "change-high",
           "median", "trimmed-mean", "value"}
slack = float(sys.argv[3]) / 100 if len(sys.argv) > 3 else 0


def load(path):
    text = open(path, encoding="utf-8").read()
    # stat and list promise an object a line; report, one object.
    return [json.loads(line) for line in text.splitlines()] if slack else [json.loads(text)]


def is_number(value):
    return str(value).replace(".", "", 1).isdigit()


def differences(old, new, path, key="", has_unit=False):
    changed = f"{path} was {old!r:.80}, and is {new!r:.80}"
    if type(old) is not type(new) or isinstance(old, list) and key != "notes" and len(old) != len(new):
        yield changed
    elif key in PROSE or key in CHANCE or key == "notes":
        return
    elif isinstance(old, dict):
        for name, value in old.items():
            # The releases called user_time and system_time exact even where a few ticks had split them.
            if name == "status" and new.get("rule") == "tick-split":
                continue
            if name in new:
                yield from differences(value, new[name], f"{path}.{name}", name, bool(old.get("unit")))
            else:
                yield f"{path}.{name} is gone"
    elif isinstance(old, list):
        for index, pair in enumerate(zip(old, new)):
            yield from differences(*pair, f"{path}[{index}]")
    elif slack and key in FIGURES and is_number(old) and is_number(new):
        # Times and sizes have a unit, and depend on the machine.
        if not has_unit and abs(float(new) - float(old)) > slack * float(old):
            yield changed
    elif old != new:
        yield changed


old = load(sys.argv[1])
found = list(differences(old, load(sys.argv[2]), "")) if old else ["nothing is wanted"]
sys.exit("\n".join(found) or None)
