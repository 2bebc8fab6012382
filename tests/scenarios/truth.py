"""What really happened in a scenario, from the actors' own marks, as bounds on each figure.

Nothing here comes from pmu or from perf_event. A lower bound holds only the acts of work that were
surely the target's and surely within the measurement; an upper bound holds all that may have been.
Times are in nanoseconds.
"""

import math
from collections import Counter, namedtuple
from dataclasses import dataclass

from generate import ATTACHED, WHOLE_CPUS

US, MS = 10**3, 10**6
TICK = 4 * MS
STEAL_TICK = 10 * MS  # /proc/stat shows no less

# How long pmu may take to switch on, after the delay of -D.
SWITCH_ON = 30 * MS
# A task's last mark comes before its exit, which frees memory and can fault and switch.
EXIT_TIME, EXIT_FAULTS, EXIT_SWITCHES = 500 * US, 16, 4
# The scheduler's accounts and perf_event's clocks differ by this much at each context switch.
SWITCH_TIME = 30 * US
CLOCK_ERROR, CLOCK_FLOOR = 0.03, 1 * MS
INSTRUCTION_ERROR = 0.01
# User instructions outside the loop: of an act and its mark, of a program's start, of a page touched.
ACT_INSTRUCTIONS, START_INSTRUCTIONS, TOUCH_INSTRUCTIONS = 25_000, 50_000, 10
# On real cores: the clock, the instructions of a cycle, and the start of a program that is linked dynamically.
LEAST_GHZ, MOST_GHZ = 0.1, 7
LEAST_IPC, MOST_IPC = 0.01, 12
DYNAMIC_START_INSTRUCTIONS = 1_000_000
# What pmu itself and the kernel's threads add to a count of whole CPUs on a board.
MACHINE_INSTRUCTIONS = 10 * MS
# The kernel counts a fault that it retries once in /proc/vmstat, and so on.
MACHINE_ERROR, MACHINE_FLOOR = 0.1, 200
# The kernel adds up resident pages in batches.
RSS_ERROR = 2 * 2**20
# The kernel splits CPU time by where its ticks fall.
SPLIT_ERROR, SPLIT_FLOOR = 0.15, 2 * TICK

SPINS, TOUCHES = ("spin-a", "spin-b"), ("touch-a", "touch-b")
WORK = SPINS + TOUCHES
SLEEPS = ("sleep", "wait", "join", "gate", "idle")

# The last four are the thread's totals so far.
Mark = namedtuple("Mark", "comm act time amount task process parent born cpu peak_kib ran waited faults switches")
Window = namedtuple("Window", "start end")


@dataclass
class Act:
    """What a task did between two marks."""
    comm: str
    name: str
    task: int
    process: int
    run: int
    start: int
    end: int
    amount: int
    cpu: int
    peak_kib: int
    ran: int
    waited: int
    faults: int
    switches: int

    @property
    def blocked(self):
        return max(0, self.end - self.start - self.ran - self.waited)

    @property
    def held_cpu(self):
        """With the time that interrupts or a hypervisor took, where that can be told from sleep."""
        return self.ran + (self.blocked if self.name in WORK else 0)

    def time_within(self, window):
        return max(0, min(self.end, window.end) - max(self.start, window.start))

    def time_outside(self, window):
        return self.end - self.start - self.time_within(window)


def read_marks(text):
    return [Mark(comm, act, *map(int, numbers)) for comm, act, *numbers in map(str.split, text.splitlines())]


def is_actor(comm):
    return comm.startswith("actor")


class Truth:
    def __init__(self, scene, text):
        self.scene = scene
        marks = read_marks(text)
        self.read_witness([mark for mark in marks if mark.comm == "witness"])
        self.read_acts([mark for mark in marks if mark.comm != "witness"])
        self.actors = [act for act in self.acts if is_actor(act.comm)]
        self.find_windows()
        self.target = [act for act in self.acts if self.is_targets(act) and act.time_within(self.outer)]

    def read_witness(self, marks):
        before, after = ({mark.act: mark for mark in half} for half in (marks[:len(marks) // 2], marks[len(marks) // 2:]))
        self.lifetime = Window(before["end"].time, after["start"].time)  # pmu's
        self.machine = {name: after[f"machine-{name}"].amount - before[f"machine-{name}"].amount
                        for name in ("faults", "switches", "steal")}
        self.cpus = 1 if self.scene.target == "-C" else after["machine-cpus"].amount
        self.page = after["machine-page"].amount
        self.stolen = self.machine["steal"] + STEAL_TICK if self.machine["steal"] else 0

    def read_acts(self, marks):
        self.acts, self.firsts, latest = [], [], {}
        for mark in marks:
            key = (is_actor(mark.comm), mark.task)
            if mark.act == "start":
                born = mark.born or mark.time - mark.ran - mark.waited
                latest[key] = mark._replace(time=born, ran=0, waited=0, faults=0, switches=0)
                if is_actor(mark.comm) and not mark.parent:
                    self.firsts.append(mark.task)
            last, latest[key] = latest[key], mark
            self.acts.append(Act(mark.comm, mark.act, mark.task, mark.process, len(self.firsts), last.time,
                                 mark.time, mark.amount, mark.cpu, mark.peak_kib, mark.ran - last.ran,
                                 mark.waited - last.waited, mark.faults - last.faults,
                                 mark.switches - last.switches))

    def find_windows(self):
        """`inner` was surely measured, and nothing outside `outer` was."""
        scene = self.scene
        if scene.target in ATTACHED:
            command = [act for act in self.acts if act.comm == "cue"]
        else:
            command = [act for act in self.actors if act.process in self.firsts]
        self.command = Window(command[0].end, command[-1].end)
        self.played_to_end = command[-1].name == "end"
        self.inner, self.outer = self.command, self.lifetime
        if scene.target == "command":
            # A command's work is that of all its children, however late they are.
            self.inner, self.outer = (window._replace(end=math.inf) for window in (self.inner, self.outer))
        if "-D" in scene.options:
            delay = scene.options["-D"] * MS
            self.inner = self.inner._replace(start=self.inner.start + delay + SWITCH_ON + self.stolen)
            self.outer = self.outer._replace(start=self.outer.start + delay)
        self.at_gate = {act.task for act in self.actors if act.name == "gate"}

    def is_targets(self, act):
        target, first = self.scene.target, act.task in self.firsts
        if target in WHOLE_CPUS:
            return target == "-a" or act.cpu == self.scene.cpu or act.name not in WORK
        if not is_actor(act.comm):
            return False
        if target == "-G":
            return not first
        if act.task in self.at_gate and not first:
            return target == "-p"
        return first or "-i" not in self.scene.options

    def part(self, keep=lambda act: True, window=None):
        return Part(self, keep, window or Window(0, math.inf))


class Part:
    """Some of the target's acts. Each bound is a pair: the least and the most."""

    def __init__(self, truth, keep, window):
        self.truth, self.scene, self.window = truth, truth.scene, window
        self.inner, self.outer = (Window(max(each.start, window.start), min(each.end, window.end))
                                  for each in (truth.inner, truth.outer))
        self.acts = [act for act in truth.target if keep(act) and act.time_within(self.outer)]
        self.tasks = len({act.task for act in self.acts})

    def tasks_under(self, time):
        ran = Counter()
        for act in self.acts:
            ran[act.task] += act.ran
        return sum(each < time for each in ran.values())

    def named(self, names):
        return [act for act in self.acts if names is None or act.name in names]

    def least_time(self, field, names=None):
        return sum(max(0, getattr(act, field) - act.time_outside(self.inner)) for act in self.named(names))

    def most_time(self, field, names=None):
        return sum(min(getattr(act, field), act.time_within(self.outer)) for act in self.named(names))

    def least(self, field, names):
        return sum(getattr(act, field) for act in self.named(names) if not act.time_outside(self.inner))

    def most(self, field, names=None):
        return sum(getattr(act, field) for act in self.named(names))

    @property
    def is_wide(self):
        return self.scene.target in WHOLE_CPUS

    def machine(self, name):
        return self.truth.machine[name] * (1 + MACHINE_ERROR) + MACHINE_FLOOR

    def cpu_time(self):
        switching = self.most("switches") * SWITCH_TIME
        least = self.least_time("ran", WORK) * (1 - CLOCK_ERROR) - switching - CLOCK_FLOOR - self.truth.stolen
        most = self.most_time("held_cpu") * (1 + CLOCK_ERROR) + switching + CLOCK_FLOOR
        return max(0, least), most + self.tasks * EXIT_TIME + self.truth.stolen

    def capacity(self):
        """The time of all the measured CPUs, busy or not."""
        inner, outer = (max(0, each.end - each.start) * self.truth.cpus for each in (self.inner, self.outer))
        return inner * (1 - CLOCK_ERROR), outer

    def clock(self):
        return self.capacity() if self.is_wide else self.cpu_time()

    def kernel_time(self):
        return 0, self.cpu_time()[1] - self.least_time("ran", SPINS) * (1 - SPLIT_ERROR)

    def outside_loop(self, start):
        """User instructions, where a program's start takes `start`."""
        starts = len(self.named(("start", "exec"))) + 1
        return len(self.acts) * ACT_INSTRUCTIONS + starts * start + self.most("amount", TOUCHES) * TOUCH_INSTRUCTIONS

    def real_instructions(self):
        least = self.least("amount", SPINS) * (1 - INSTRUCTION_ERROR)
        if self.is_wide:
            return least, self.capacity()[1] * MOST_GHZ * MOST_IPC
        return least, self.most("amount", SPINS) * (1 + INSTRUCTION_ERROR) + self.outside_loop(DYNAMIC_START_INSTRUCTIONS)

    def real_cycles(self):
        least = max(self.real_instructions()[0] / MOST_IPC, self.least_time("ran", SPINS) * LEAST_GHZ)
        return least, self.clock()[1] * MOST_GHZ

    def instructions(self):
        """On the boards, where an instruction takes a cycle and a nanosecond."""
        least = self.least_time("amount", SPINS) * (1 - INSTRUCTION_ERROR)
        all_modes = "all-modes" in self.scene.place.traits
        # The CPUs share one clock, so one that is busy counts the instructions of the others too.
        moved = any(act.cpu for act in self.truth.acts)
        if self.is_wide and (all_modes or moved):
            return least, self.capacity()[1]
        if all_modes or moved:
            return least, self.cpu_time()[1]
        most = self.most_time("amount", SPINS) * (1 + INSTRUCTION_ERROR) + self.outside_loop(START_INSTRUCTIONS)
        return least, most + self.is_wide * MACHINE_INSTRUCTIONS

    def own_faults(self):
        return self.most("faults") + (self.tasks + 1) * EXIT_FAULTS

    def faults(self):
        return self.least("amount", TOUCHES), self.machine("faults") if self.is_wide else self.own_faults()

    def switches(self):
        most = self.machine("switches") if self.is_wide else self.most("switches") + (self.tasks + 1) * EXIT_SWITCHES
        seen = self
        if self.scene.target == "-C":
            seen = self.truth.part(lambda act: act.cpu == self.scene.cpu and act in self.acts, self.window)
        return seen.least("switches", WORK + ("sleep",)), most

    def forks(self):
        """A thread's exec may end its creator before that has noted the birth."""
        return self.least("amount", ("create",)), max(self.most("amount", ("create",)), self.tasks - 1)

    def exits(self):
        """A child that was waited for has ended, but its exit is not in its parent's own figure."""
        return max(0, min(self.least("amount", ("wait",)), self.tasks - 1)), self.tasks

    def split(self, least, most):
        error = SPLIT_FLOOR + SPLIT_ERROR * self.cpu_time()[1]
        return least - error, most + error

    def user_time(self):
        if self.scene.place.is_board:
            return self.split(*self.instructions())
        return self.split(self.least_time("ran", SPINS), self.cpu_time()[1])

    def system_time(self):
        most = self.kernel_time()[1]
        if self.scene.place.is_board:
            return self.split(self.cpu_time()[0] - self.instructions()[1], most)
        return self.split(0, most)

    def peak_rss(self):
        touched = max((act.amount for act in self.named(TOUCHES)), default=0) * self.truth.page
        return max(touched - RSS_ERROR, 1), max(act.peak_kib for act in self.acts) * 1024 + RSS_ERROR

    def count(self, event):
        name, is_real = event.removesuffix(":u"), self.scene.place.is_silicon
        return {
            "instructions": self.real_instructions if is_real else self.instructions,
            "cycles": self.real_cycles if is_real else self.instructions,
            "task-clock": self.clock, "cpu-clock": self.clock, "task-clock:k": self.kernel_time,
            "page-faults": self.faults, "context-switches": self.switches,
            "sched:sched_switch": self.switches, "sched:sched_process_fork": self.forks,
            "sched:sched_process_exit": self.exits, "user_time": self.user_time,
            "system_time": self.system_time, "peak_rss": self.peak_rss,
        }[name]()
