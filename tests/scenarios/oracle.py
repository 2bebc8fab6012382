"""The rule: a figure is right, or it is marked and fails --strict; and no healthy run is marked.

A run is healthy if it has no hazard: nothing happened in it that gives pmu a reason to doubt. Only
statuses, `complete`, the presence of a warning and exit statuses are judged; wording is only shown.
"""

import json
import math
import re
from collections import defaultdict, namedtuple

from generate import ATTACHED, MORE_THAN_THE_COUNTERS, TASKS, WAITS, WHOLE_CPUS
from truth import (INSTRUCTION_ERROR, LEAST_GHZ, LEAST_IPC, MOST_GHZ, MOST_IPC, MS, SLEEPS, SPINS, SWITCH_ON, TICK,
                   TOUCHES, US, WORK, Truth, Window, is_actor)

CHECK_FAILED, PMU_FAILED = 124, 125
WRONG, ALARM, BROKEN = "silent wrong figure", "false alarm", "broken run"

# A child that ends this soon after the command must be waited for. This is half of the 250 ms in
# run_give_grace, as a task's last mark comes before its exit, which may wait for a CPU.
GRACE = 125 * MS
FIRST_CPU_WITHOUT_PMU = 2
WAIT_FRAMES = ("[blocked]", "[runnable]")
# Under these, pmu may also refuse to measure.
REFUSABLE = {"seccomp", "few-descriptors"}
# A scaled count of even work is this near, if its event ran for at least that share of the time.
SCALING_ERROR, FAIR_TURN = 0.05, 0.1
IPC_ERROR = 0.01
# A real core changes its speed within a run, so a scaled count or a share of cycles may be off by this.
SILICON_ERROR = 0.15
# Runs of --exact are unlike if they differ by more than a share and an amount, as in work_differs.
RERUN_SPREAD, RERUN_TIME_SPREAD = (0.2, 50), (0.5, 2 * MS)
LIBRARY_KERNEL_TIME = 10 * MS

# A row of a profile may be off by this share of the whole, by these periods, and by this many
# periods times the root of its number of stretches, as each gains or loses up to one.
SHARE_ERROR, EDGE_PERIODS, NOISE_PERIODS = 0.05, 2, 1.5
# Of a function's time, interrupts may take this share; of stacks, this share may be cut short.
INTERRUPTS, CUT_STACKS = 0.05, 0.1
UNNAMED = 0.25  # the share of samples with no name that is taken for the cause of a fault
ROUNDING = 0.001  # of a percentage
# Each task ends with part of a period unsampled. Together they may lack this much with no warning.
REMAINDER_SHARE, REMAINDER_PERIODS = 0.1, 10
# pmu may doubt a profile where they could lack this share, or which has fewer samples than this.
SHORT_TASKS_SHARE, FEW_SAMPLES = 0.1, 30
# At the rate that pmu chooses, a task that runs for this long is not short.
SHORT_TASK = 1500 * US
# Fewer samples than this, of that much CPU time, are no profile (the rule few-samples): unless they are
# marked, they are held to this period instead.
NO_PROFILE_SAMPLES, MUCH_CPU_TIME, NO_PROFILE_PERIOD = 10, 50 * MS, 4 * MS
# The scheduler's account of waits for a CPU starts and ends a little apart from the switches.
WAIT_ERROR, WAIT_FLOOR = 0.15, 3 * MS
# A sampler may be held up on a machine where the target waited for this share of its CPU time.
CROWDED = 0.25
# A clock runs on, and gives no samples, while a hypervisor has the CPU.
STOLEN = 20 * MS
# A profile of whole CPUs may have warnings about code that is not ours, if that has this share.
STRANGERS, KNOWN_COMMANDS = 0.05, ("bystander", "pmu", "swapper")

# `kind` groups the faults in the totals, and `detail` has the figures.
Fault = namedtuple("Fault", "verdict kind detail")


class Unplayed(Exception):
    """The scenario did not run as written, so that there is nothing to judge by."""


def is_hardware(event):
    return event.startswith(("instructions", "cycles", "ipc"))


def is_switch(event):
    return event.startswith(("context-switches", "sched:sched_switch"))


def json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def gist(message):
    """A message without its figures, to group alarms by."""
    return re.sub(r"\d[\d.,]*", "N", message.split("warning: ")[-1].split("; ")[0])[:70]


def describe(name, value, bounds):
    return f"{name} is {value:,.0f}, for {max(0, bounds[0]):,.0f} to {bounds[1]:,.0f}"


class Judge:
    def __init__(self, scene, files):
        self.scene, self.files, self.faults = scene, files, []
        self.status = int(files["measure.status"])
        self.said = files["measure.err"]
        self.warnings = [line for line in self.said.splitlines() if "pmu: warning: " in line]
        # A hazard excuses a mark. A suspect only names the fault, where work is missing.
        self.hazards, self.suspects = [], []

    def fault(self, verdict, what, detail):
        self.faults.append(Fault(verdict, f"{self.scene.mode}: {what}", detail))

    def wrong(self, what, name, value, bounds):
        if value < bounds[0] and self.suspects:
            what = self.suspects[0]
        self.fault(WRONG, what, describe(name, value, bounds))

    def find_hazards(self):
        """Those that any mode has, the likeliest cause of missing work first."""
        scene, truth = self.scene, self.truth
        late = [act for act in truth.actors if act.end > truth.command.end + GRACE and scene.target not in ATTACHED]
        idlers = {act.task for act in truth.actors if act.name == "idle" and scene.target not in ATTACHED}
        self.has_idler = bool(idlers)
        self.hazards = [name for present, name in (
            (scene.plays("remake"), "a cgroup made anew"),
            (scene.target in TASKS and any(act.name == "exec" and act.amount for act in truth.target),
             "a set-id program"),
            (scene.plays("replug") and (scene.target not in TASKS or scene.mode != "stat"),
             "a CPU that went offline"),
            (self.lacks_pmu(), "a CPU with no PMU"),
            (scene.plays("until-over") or any(act.task not in idlers for act in late), "a child that works on"),
            (scene.plays("once") and len(truth.firsts) > 1, "unlike reruns"),
            ("pid-namespace" in scene.disturbances and scene.target not in TASKS and scene.mode != "stat",
             "tasks outside the pid namespace"),
        ) if present]
        self.suspects = self.hazards + ["a target that daemonizes"] * scene.plays("daemonize")
        if "all-modes" in scene.place.traits and "-M" in scene.options:
            self.hazards.append("a second copy of an event")
        self.hazards += sorted(scene.disturbances & REFUSABLE)

    def lacks_pmu(self):
        scene = self.scene
        if "half-pmu" not in scene.place.traits or not any(map(is_hardware, [*scene.events, scene.options.get("-M", "")])):
            return False
        if scene.target == "-C":
            return scene.cpu >= FIRST_CPU_WITHOUT_PMU
        return scene.target not in TASKS or any(act.cpu >= FIRST_CPU_WITHOUT_PMU for act in self.truth.actors)

    def judge_exit(self, name, status, marked, own=0):
        """`own` is the command's status, which takes the place of 124."""
        if status == (own or CHECK_FAILED * bool(marked)):
            return
        if status == CHECK_FAILED and not own:
            what = "--strict fails with no mark" + ", under -I and -D" * ({"-I", "-D"} <= self.scene.options.keys())
            self.fault(ALARM, what, f"{name} exits with {status}: {self.said.strip()}")
        elif status == 0 and not own:
            self.fault(WRONG, "a mark passes --strict", f"{name} exits with 0")
        else:
            self.fault(BROKEN, "exit status", f"{name} exits with {status}: {self.said.strip()}")

    def judge(self):
        scene = self.scene
        if self.status == PMU_FAILED:
            refusable = scene.disturbances & REFUSABLE or scene.target == "-C" and self.lacks_pmu()
            if not refusable:
                self.fault(ALARM, "refused: " + gist(self.said.removeprefix("pmu: ")), self.said.strip())
            return
        if re.search(r"^(actor|cue)[\w-]*: ", self.said, re.MULTILINE):
            raise Unplayed(self.said.strip())
        self.truth = Truth(scene, self.files["truth"])
        if not self.truth.actors:
            raise Unplayed(self.said.strip())
        self.find_hazards()
        # The truth of a command that pmu ended early lacks the same work as the figures do.
        if self.status == 0 and scene.target not in ATTACHED and not self.truth.played_to_end:
            self.fault(WRONG, (self.suspects or ["the command"])[0], "the command was ended early")
        self.judge_figures()


# ---- Counts


class Figure:
    """One event's rows: a row for each interval or thread."""

    def __init__(self, event, rows):
        self.event, self.rows = event, rows
        self.value = sum(row["count"] or 0 for row in rows)
        self.marks = [row for row in rows if row["status"] != "exact"]
        self.statuses = {row["status"] for row in self.marks}


def reason_of(row):
    return row.get("rule") or gist(row.get("reason", row["status"]))


class CountJudge(Judge):
    def read_figures(self, rows):
        """Copies of one event come in turn. A row from before the delay has nothing to say."""
        scene = self.scene
        copies, seen, found = defaultdict(int), defaultdict(int), defaultdict(list)
        for event in scene.events:
            copies[event] += 1
        switched_on = (scene.options["-D"] * MS + SWITCH_ON) / 1e9 if "-D" in scene.options else 0
        for row in rows:
            event = row.get("event", "")
            event = event if event in copies else event.removesuffix(":u")
            # The events that feed a metric follow, under the same names.
            if event not in copies or "-M" in scene.options and seen[event] == copies[event]:
                continue
            copy, seen[event] = seen[event] % copies[event], seen[event] + 1
            if row["count"] is not None or row.get("interval", math.inf) > switched_on:
                found[event, copy].append(row)
        for event in copies.keys() - seen.keys():
            self.fault(BROKEN, "an event has no row", f"{event}: {self.said.strip()}")
        return [Figure(event, rows) for (event, _), rows in found.items()]

    def bounds(self, event):
        runs = [self.truth.part(lambda act: act.run == run).count(event)
                for run in range(1, len(self.truth.firsts) + 1)]
        if len(runs) == 1:
            return self.truth.part().count(event)
        least, most = zip(*runs)
        if "--exact" in self.scene.options:
            # The counts are shown side by side, so each must be true of every run, or nearly, unless
            # pmu says that the runs differ. The scheduler does not treat two runs alike.
            share, amount = RERUN_TIME_SPREAD if event.endswith(("-clock", "_time")) else RERUN_SPREAD
            if self.runs_differ or is_switch(event) or max(least) <= min(most) * (1 + share) + amount:
                return min(least), max(most)
            return max(least), min(most)
        return sum(least) / len(runs) - 1, sum(most) / len(runs) + 1

    def takes_turns(self, event):
        return is_hardware(event) and len(self.scene.events) >= MORE_THAN_THE_COUNTERS and (
            "--exact" not in self.scene.options or "all-modes" in self.scene.place.traits)

    def own_hazard(self, event):
        """Why this event alone may be marked, if it may."""
        scene = self.scene
        kernel_only = event.startswith(("context-switches", "sched:"))
        late_tasks = any(act.name == "start" and act.task not in self.truth.at_gate for act in self.truth.target)
        return next((name for present, name in (
            (kernel_only and event.endswith(":u") or event == "task-clock:k", "a modifier that makes it false"),
            (event in ("user_time", "system_time"), "times split by a few ticks"),
            (event == "sched:sched_process_exit", "the tracepoint of an exit"),
            (event == "peak_rss" and scene.plays("unwaited", "ignored", "orphan", "daemonize"),
             "children that nobody waited for"),
            (scene.plain_user and event in ("page-faults", "context-switches"), "kernel mode is forbidden"),
            (self.takes_turns(event), "events that take turns"),
            ("--per-thread" in scene.options and scene.target in ATTACHED and late_tasks, "threads that start later"),
            ("--per-thread" in scene.options and self.has_idler, "a child that has no row yet"),
        ) if present), None)

    def judge_figure(self, figure):
        event, bounds = figure.event, self.bounds(figure.event)
        hazard = self.own_hazard(event)
        if figure.marks and not hazard and not self.hazards:
            row = figure.marks[0]
            self.fault(ALARM, reason_of(row), f"{event} is {row['status']}: {row.get('reason')}")
        if figure.statuses == {"scaled"} and not self.hazards and self.takes_turns(event):
            self.judge_estimate(figure, bounds)
        # The warning about a child that idles on is no excuse for a count.
        if figure.marks or self.warnings and (self.hazards or hazard or not self.has_idler):
            return
        if bounds[0] > bounds[1]:
            self.fault(WRONG, "unlike reruns", f"{event} is {figure.value:,.0f}, and one run had at most "
                       f"{bounds[1]:,.0f}, another at least {bounds[0]:,.0f}")
        elif hazard and figure.value == 0 < bounds[0]:
            self.fault(WRONG, hazard, describe(event, 0, bounds))
        elif not bounds[0] <= figure.value <= bounds[1]:
            self.wrong(hazard or f"{event} of {self.scene.target}", event, figure.value, bounds)
        elif "--per-thread" in self.scene.options:
            for row in figure.rows:
                thread = int(row["thread"].rsplit("-", 1)[1])
                bounds = self.truth.part(lambda act: act.task == thread).count(event)
                if not bounds[0] <= row["count"] <= bounds[1]:
                    self.wrong(hazard or "a thread's row", f"{event} of {row['thread']}", row["count"], bounds)

    def judge_estimate(self, figure, bounds):
        """Time in the kernel can fall on some turns and not on others, and widens the bounds."""
        part = self.truth.part()
        spun, ran = part.most("ran", SPINS), part.most("ran")
        if self.scene.target in ("-a", "-C"):  # and so can the time for which a CPU idles
            ran += part.most_time("blocked")
        watched = sum(row["event-runtime"] for row in figure.rows) * len(self.truth.firsts)
        if watched < FAIR_TURN * ran or not spun:
            return
        is_real = self.scene.place.is_silicon
        share = (SILICON_ERROR if is_real else SCALING_ERROR) + (ran - spun) / spun * ran / watched
        error = share * (bounds[1] if is_real else spun / len(self.truth.firsts))
        if not bounds[0] - error <= figure.value <= bounds[1] + error:
            self.wrong("a scaled count", figure.event, figure.value, (bounds[0] - error, bounds[1] + error))

    def judge_ipc(self, rows):
        """Returns whether it is marked. A kind of core that ran nothing has no value."""
        rows = [row for row in rows if row.get("metric") == "ipc"]
        valued = [row for row in rows if row["value"] is not None] or rows
        # Whole CPUs also count cycles while they idle.
        least, most = (LEAST_IPC, MOST_IPC) if self.scene.place.is_silicon else (1 - IPC_ERROR, 1 + IPC_ERROR)
        least *= self.scene.target not in WHOLE_CPUS
        for row in valued:
            if row["status"] != "exact" and not self.hazards:
                self.fault(ALARM, "ipc: " + reason_of(row), f"ipc is {row['status']}: {row.get('reason')}")
            elif row["status"] == "exact" and not least <= row["value"] <= most and not self.warnings:
                self.fault(WRONG, "ipc", f"ipc is {row['value']}, for {least} to {most}")
        return any(row["status"] != "exact" for row in valued)

    def judge_budget(self):
        event, limit = self.scene.budget
        least, most = self.bounds(event)
        name = "--max " + self.scene.options["--max"]
        if self.scene.exit_status or self.status not in (0, CHECK_FAILED):
            self.judge_exit(name, self.status, False, self.scene.exit_status)
        elif self.status == 0 and least > limit:
            what = "a budget on a formula" if "-M" in self.scene.options else "a budget"
            self.fault(WRONG, (self.suspects or [what])[0], f"{name} passes at least {least:,.0f}")
        elif self.status and most < limit and not self.hazards and not self.own_hazard(event):
            self.fault(ALARM, "a budget that was met fails", f"{name} fails at most {most:,.0f}: {self.said.strip()}")

    def judge_figures(self):
        scene = self.scene
        rows = json_lines(self.files.get("counts", ""))
        self.runs_differ = any(row.get("rule") == "runs-differ" for row in rows)
        figures = self.read_figures(rows)
        for figure in figures:
            self.judge_figure(figure)
        marked = any(figure.marks for figure in figures)
        in_turns = [figure for figure in figures if self.takes_turns(figure.event)]
        has_counters = "all-modes" not in scene.place.traits
        if in_turns and has_counters and not self.hazards and not any(figure.value for figure in in_turns):
            self.fault(ALARM, "no event had a turn", reason_of(in_turns[0].rows[0]))
        if scene.options.get("-M") == "ipc":
            marked |= self.judge_ipc(rows)
        excused = self.hazards or self.has_idler or any(map(self.own_hazard, scene.events))
        if self.warnings and not excused:
            self.fault(ALARM, gist(self.warnings[0]), self.warnings[0])
        if scene.budget:
            self.judge_budget()
        else:
            self.judge_exit("stat", self.status, marked or self.warnings, scene.exit_status)


class LibraryJudge(Judge):
    """pmu.h counts the first thread, whose work is the chains that start no task."""

    def judge(self):
        scene = self.scene
        chains = [chain.split() for chain in scene.script.split(",")]
        work = sum(int(chain[-1]) * MS for chain in chains if not {"child", "threads"} & set(chain))
        cpus = [int(chain[1]) for chain in chains if chain[0] == "cpu"]
        if "half-pmu" in scene.place.traits and max(cpus, default=0) >= FIRST_CPU_WITHOUT_PMU:
            self.hazards.append("a CPU with no PMU")
        # Counts that hold kernel mode, or the other CPUs, also have what it takes to start tasks.
        kernel = LIBRARY_KERNEL_TIME if cpus or "all-modes" in scene.place.traits else 0
        bounds = work * (1 - INSTRUCTION_ERROR), work * (1 + INSTRUCTION_ERROR) + kernel
        rows = json_lines(self.files["measure.out"])
        if len(rows) != len(scene.events):
            self.fault(BROKEN, "an event has no row", self.said.strip())
        for row in rows:
            if row["status"] != "exact" and not self.hazards:
                self.fault(ALARM, row["status"], f"{row['event']} is {row['status']}: {self.said.strip()}")
            elif row["status"] == "exact" and not bounds[0] <= row["count"] <= bounds[1]:
                self.wrong(row["event"], row["event"], row["count"], bounds)


# ---- Profiles


class Profile:
    """The sum of a view's reports: one for each rotated file, or for each table of top."""

    def __init__(self, reports):
        self.rows, self.whole = [], 0
        self.warnings, self.notes, self.complete = [], [], True
        for report in reports:
            findings = [each["id"] for each in report.get("findings", ()) if each["severity"] == "warning"]
            self.warnings += report["warnings"] and (findings or report["warnings"])
            self.notes += report["notes"]
            for event in report["events"][:1]:
                self.complete &= event["complete"]
                self.rows += event["rows"]
                # What the percentages are of, which need not be what has a row.
                largest = max(event["rows"], key=lambda row: row["period"], default=None)
                if largest and largest["percent"]:
                    self.whole += largest["period"] * 100 / largest["percent"]
        self.marked = bool(self.warnings) or not self.complete

    def weight(self, keep):
        return sum(row["period"] for row in self.rows if keep(row))

    def divide(self, by):
        self.whole /= by
        for row in self.rows:
            row["period"] /= by


class ProfileJudge(Judge):
    @property
    def is_narrowed(self):
        """pmu adds :u to its default event, and the note about that may fail --strict."""
        return self.scene.plain_user and not self.scene.names_events

    @property
    def by_real_cycles(self):
        return self.scene.place.is_silicon and is_hardware(self.scene.events[0])

    def find_hazards(self):
        super().find_hazards()
        scene, part = self.scene, self.truth.part()
        self.by_faults = scene.events[0].startswith("page-faults")
        work = part.most("faults") if self.by_faults else part.least_time("ran", WORK)
        samples = work / scene.period
        ran = sum(act.ran for act in self.truth.actors)
        crowded = sum(act.waited for act in self.truth.actors) > CROWDED * ran
        short_tasks = part.tasks
        if scene.has_default_rate and not self.by_faults and scene.mode != "wall":
            short_tasks = part.tasks_under(SHORT_TASK)
        in_windows = scene.mode == "top" or "--switch-output" in scene.options
        coarse = [name for present, name in (
            (not self.by_faults and samples < FEW_SAMPLES, "few samples"),
            (in_windows and NO_PROFILE_SAMPLES * scene.period > MUCH_CPU_TIME, "few samples in each window"),
            (self.by_faults and "-g" in scene.options, "stacks of faults"),
            (scene.target in TASKS and scene.period > 1 and short_tasks > SHORT_TASKS_SHARE * samples, "short tasks"),
        ) if present]
        self.suspects += coarse
        self.hazards += coarse + [name for present, name in (
            (self.has_idler, "a child that idles on"),
            (self.is_narrowed, "kernel mode is forbidden"),
            ("few-descriptors" in scene.disturbances and "too few descriptors" in "".join(self.files.values()),
             "no descriptor for a program's file"),
            (self.truth.stolen > STOLEN, "time that a hypervisor took"),
            ("no-stacks" in scene.place.traits and (scene.mode in WAITS or "-g" in scene.options), "no unwinder"),
            # QEMU's CPUs count each other's cycles, and its RISC-V drops a counter's first overflow.
            (is_hardware(scene.events[0]) and scene.target in WHOLE_CPUS and scene.place.is_board and
             (scene.place.cpus > 1 or "all-modes" in scene.place.traits), "the emulator's counters"),
            (self.by_faults and crowded, "a reader that waits for a CPU"),
            (scene.mode == "wall" and crowded, "a sampler that waits for a CPU"),
            (scene.mode == "off-cpu" and sum(act.waited for act in self.truth.actors if act.name not in WORK) > MUCH_CPU_TIME,
             "long waits for a CPU after sleeps"),
        ) if present]

    def sampled(self, part, bounds, stretches):
        """Widens true bounds by what sampling may cost."""
        period = self.scene.period
        if period == 1:
            return bounds
        whole = part.most("faults") if self.by_faults else part.most_time("ran")
        is_much = not self.by_faults and part.least_time("ran", WORK) > MUCH_CPU_TIME
        if is_much and self.scene.mode != "wall" and self.samples < NO_PROFILE_SAMPLES:
            period = min(period, NO_PROFILE_PERIOD)
        if self.scene.mode == "wall":
            whole += part.most_time("blocked") + part.most_time("waited")
        error = (SILICON_ERROR if self.by_real_cycles else SHARE_ERROR) * whole + period * (EDGE_PERIODS + NOISE_PERIODS * math.sqrt(stretches))
        if not self.by_faults:
            error += self.truth.stolen
        places = len({(act.task, act.cpu) for act in part.acts})
        remainders = min(places * period, max(REMAINDER_SHARE * whole, REMAINDER_PERIODS * period))
        return bounds[0] - error - remainders, bounds[1] + error

    def function(self, part, comm, act_name):
        """The bounds on the row of one function under one command's name."""
        own = self.truth.part(lambda act: (act.comm, act.name) == (comm, act_name), part.window)
        if self.by_faults:
            # The first call can fault on the function's own code, and on its stack.
            bounds = own.least("amount", TOUCHES), own.most("faults")
        elif self.scene.place.is_board:
            bounds = own.least_time("amount"), own.most_time("held_cpu")
        else:
            bounds = own.least_time("ran") * (1 - INTERRUPTS), own.most_time("held_cpu")
        return self.sampled(part, bounds, len(own.acts) + own.most("switches"))

    def figures(self, profile, window):
        """Gives each figure's kind, name, value and bounds."""
        scene, part = self.scene, self.truth.part(window=window)
        stretches = len(part.acts) + part.most("switches")
        comms = {act.comm for act in self.truth.acts} | {"actor", "bystander"}
        if "pid-namespace" in scene.disturbances and scene.target in WHOLE_CPUS:
            comms.remove("bystander")
        for comm in sorted(comms):
            unplaced = profile.weight(lambda row: (row["comm"], row["sym"]) == (comm, "[running]"))
            for name in TOUCHES if self.by_faults else SPINS:
                value = profile.weight(lambda row: (row["comm"], row["sym"]) == (comm, name.replace("-", "_")))
                least, most = self.function(part, comm, name)
                yield "a function's row", f"{comm} {name}", value, (least - unplaced, most)
        actors = self.truth.part(lambda act: is_actor(act.comm), window)
        running = profile.weight(lambda row: is_actor(row["comm"]) and row["sym"] not in WAIT_FRAMES)
        if self.by_faults:
            bounds = actors.least("amount", TOUCHES), actors.own_faults()
        else:
            bounds = actors.least_time("ran", SPINS) * (1 - INTERRUPTS), actors.cpu_time()[1]
        yield "the target's rows", "the actors' sum", running, self.sampled(part, bounds, stretches)
        if scene.mode in WAITS:
            yield from self.waits(profile, part, stretches)
        elif not window:
            spun = part.least_time("ran", SPINS) * (1 - INTERRUPTS)
            bounds = part.faults() if self.by_faults else (spun, part.clock()[1])
            least, most = self.sampled(part, bounds, stretches)
            yield "the shares' whole", "100%", profile.whole, (least * (1 - ROUNDING), most * (1 + ROUNDING))

    def waits(self, profile, part, stretches):
        # A wait that has no mark, as at an exit, may still be within the measurement.
        lived = sum(act.time_within(part.outer) for act in part.acts)
        error = WAIT_FLOOR + WAIT_ERROR * lived + self.truth.stolen
        # Beside a bystander, each task may wait one more turn between its last mark and its exit.
        at_exits = part.tasks * TICK if "bystander" in self.scene.disturbances else 0
        for frame, least, most in (("[blocked]", part.least_time("blocked", SLEEPS), part.most_time("blocked")),
                                   ("[runnable]", part.least_time("waited"), part.most_time("waited") + at_exits)):
            bounds = least - error, most + error
            if self.scene.mode == "wall":
                bounds = self.sampled(part, bounds, stretches)
            yield "blocked or runnable", frame, profile.weight(lambda row: row["sym"] == frame), bounds

    def read_view(self, view):
        names = sorted(name.removesuffix(".out") for name in self.files if re.fullmatch(rf"{view}\..*\.out", name))
        reports = []
        for name in names:
            status = int(self.files[name + ".status"])
            if status == PMU_FAILED and view != "table":
                return None
            if status not in (0, CHECK_FAILED):
                self.fault(BROKEN, "report fails", f"status {status}: {self.files[name + '.err'].strip()}")
                return None
            reports.append(json.loads(self.files[name + ".out"]))
            self.judge_exit("report", status, Profile(reports[-1:]).marked or self.is_narrowed and status)
        if not reports:
            self.fault(BROKEN, "no recording", self.said.strip())
            return None
        return Profile(reports)

    def find_clock(self, table):
        """Cycles a nanosecond, by the rows of the loop; None if there are too few samples to tell."""
        def in_loop(row):
            return is_actor(row["comm"]) and row["sym"].replace("_", "-") in SPINS

        actors = self.truth.part(lambda act: is_actor(act.comm))
        spun = (actors.least_time("ran", SPINS) + actors.most_time("ran", SPINS)) / 2
        if spun < FEW_SAMPLES * self.scene.period or table.marked:
            return None
        ghz = table.weight(in_loop) / spun
        if not LEAST_GHZ <= ghz <= MOST_GHZ:
            self.wrong("the loop's cycles", "their sum", ghz * spun, (LEAST_GHZ * spun, MOST_GHZ * spun))
        return ghz

    def judge_view(self, profile, window=None):
        if profile.marked:
            if not self.hazards:
                message = (profile.warnings or ["not complete"])[0]
                self.fault(ALARM, gist(message), message)
            return
        if not self.ghz:
            return
        profile.divide(self.ghz)
        for what, name, value, bounds in self.figures(profile, window):
            if bounds[0] <= value <= bounds[1]:
                continue
            if window:
                self.fault(WRONG, "report --time", describe(name, value, bounds))
            elif name in WAIT_FRAMES and not self.scene.plays("setid-exec"):
                self.fault(WRONG, what, describe(name, value, bounds))
            else:
                self.wrong(f"{what} of {self.scene.target}", name, value, bounds)
            return

    def judge_children(self, profile, table):
        """act_spin and act_touch call the functions that work, so each has at least their share."""
        if profile.marked or len(profile.notes) > len(table.notes) or "--switch-output" in self.scene.options:
            return
        totals = {(row["comm"], row["sym"]): row["children"] for row in profile.rows if "children" in row}
        called = defaultdict(float)
        for row in profile.rows:
            if row["sym"].replace("_", "-") in WORK and totals:
                called[row["comm"], "act_" + row["sym"].split("_")[0]] += row["percent"]
        for caller, least in called.items():
            if totals.get(caller, 0) < least - 100 * CUT_STACKS:
                self.fault(WRONG, "--children", f"{caller[1]} has {totals.get(caller, 0):.0f}% in all, and calls {least:.0f}%")

    def has_strangers(self, table):
        """The host's programs may lack names or unwind tables, and pmu's own stack can be deep."""
        scene = self.scene
        weight = table.weight(lambda row: row["comm"] == "pmu") if "-g" in scene.options else 0
        if not scene.place.is_board:
            rows = [row for row in table.rows if not is_actor(row["comm"]) and row["comm"] not in KNOWN_COMMANDS]
            weight += sum(row["period"] for row in rows)
            if any(row["sym"] == "[unknown]" for row in rows):
                weight = table.whole
        return scene.target in WHOLE_CPUS and weight > STRANGERS * table.whole

    def judge_figures(self):
        scene = self.scene
        table = Profile(json_lines(self.files["measure.out"])) if scene.mode == "top" else self.read_view("table")
        if not table:
            return
        self.samples = sum(row["samples"] for row in table.rows if row["sym"] not in WAIT_FRAMES)
        if self.has_strangers(table):
            self.hazards.append("other programs")
        elif table.weight(lambda row: row["sym"] == "[unknown]") > UNNAMED * table.whole:
            self.suspects.insert(0, f"samples of {scene.target} have no name")
        if self.warnings and not table.marked and not self.hazards:
            self.fault(ALARM, gist(self.warnings[0]), self.warnings[0])
        # Which names are missing is for the report to say.
        only_names = scene.mode != "top" and table.complete and self.status == 0
        marked = self.warnings or table.marked and not only_names or self.is_narrowed and self.status
        self.judge_exit(scene.mode, self.status, marked, scene.exit_status)
        self.ghz = self.find_clock(table) if self.by_real_cycles else 1
        self.judge_view(table)
        if self.faults or table.marked:
            return
        if "window" in scene.views and (profile := self.read_view("window")):
            window = Window(*(float(seconds) * 1e9 for seconds in self.files["window"].split(",")))
            if self.truth.part(window=window).least_time("ran", WORK) < FEW_SAMPLES * scene.period:
                self.hazards.append("few samples")
            self.judge_view(profile, window)
        if "children" in scene.views and (profile := self.read_view("children")):
            self.judge_children(profile, table)


def judge(scene, files):
    """Returns the faults of a scenario, and whether it was healthy. `files` maps names to text."""
    kind = {"stat": CountJudge, "library": LibraryJudge}.get(scene.mode, ProfileJudge)
    if "finished" not in files or "measure.status" not in files:
        return [Fault(BROKEN, f"{scene.mode}: it did not end", files.get("stray", "").strip())], False
    court = kind(scene, files)
    try:
        court.judge()
    except Unplayed as why:
        court.fault(BROKEN, "the script was not played", str(why))
    except (ValueError, LookupError) as why:
        court.fault(BROKEN, "unreadable output", f"{why!r}: {court.said.strip()} {files['stray'].strip()}")
    return court.faults, not court.hazards
