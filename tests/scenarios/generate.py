"""Turns a seed into a scenario: a script of acts, a target, a mode, a user and disturbances.

The choices are drawn apart from each other, but for conditions that leave out what pmu refuses or what
has no truth, and weights that favour the acts which a mode can see.
"""

import random
import re
import shlex
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Place:
    name: str
    arguments: str = ""  # of tests/board/run
    cpus: int = 1
    traits: tuple = ()

    @property
    def is_board(self):
        return bool(self.arguments)

    @property
    def is_silicon(self):
        return "silicon" in self.traits

    @property
    def has_pmu(self):
        return self.is_board or self.is_silicon


# half-pmu     CPUs 2 and 3 have no PMU
# all-modes    the PMU ignores :u, counts idle time, and has one counter for each event
# no-stacks    pmu has no unwinder for it
# silicon      the clock, and the cycles that an instruction takes, are not known
HOST = Place("host", cpus=2)
# The host with its own counters; and a board that is held to the same bounds, to show that they work.
SILICON = (Place("host-pmu", "", 2, ("silicon",)), Place("as-silicon", "arm64", 1, ("silicon",)))
BOARDS = (
    Place("arm64", "arm64 --cpus 4", 4),
    Place("armv7", "armv7"),
    Place("5.10", "arm64 --kernel 5.10"),
    Place("6.1.176", "arm64 --kernel 6.1.176"),
    Place("6.12-16k", "arm64 --kernel 6.12-16k"),
    Place("newest", "arm64 --kernel newest --cpus 4", 4),
    Place("big-little", "arm64 --pmus big-little", 4),
    Place("big-little-new", "arm64 --pmus big-little --kernel newest", 4),
    Place("partial", "arm64 --pmus partial", 4, ("half-pmu",)),
    Place("partial-new", "arm64 --pmus partial --kernel newest", 4, ("half-pmu",)),
    Place("riscv64", "riscv64", 1, ("all-modes", "no-stacks")),
)
PLACES = {place.name: place for place in (HOST, *SILICON, *BOARDS)}
ONE_SEED_IN_THIS_MANY_IS_A_BOARDS = 4

ATTACHED = ("-p", "-t")
WHOLE_CPUS = ("-a", "-C")
TASKS = ("command", *ATTACHED)
WAITS = ("off-cpu", "wall")

# The microseconds of spinning that a script shares out. A profile needs some tens of samples.
WORK_TO_COUNT = 24_000
WORK_TO_SAMPLE = 70_000
WORK_TO_MULTIPLEX = 100_000
# A long profile is this many times the usual, so that its shares are held to nearer bounds.
LONG_PROFILE = 5
DELAY_MS = 30
# From the start of the script to its work, under -D; pmu has the difference to switch on.
SLEEP_PAST_DELAY = 70_000
# DEFAULT_FREQUENCY and WALL_FREQUENCY in pmu.c.
DEFAULT_HERTZ, DEFAULT_WALL_HERTZ = 947, 49
MORE_THAN_THE_COUNTERS = 12


@dataclass
class Scenario:
    seed: int
    place: Place
    mode: str = ""  # stat, library, record, off-cpu, wall or top
    target: str = "command"  # or -p, -t, -a, -C, -G
    cpu: int = 0  # of -C
    plain_user: bool = False
    disturbances: set = field(default_factory=set)
    events: list = field(default_factory=list)
    options: dict = field(default_factory=dict)  # pmu's; a flag alone has the value None
    budget: tuple = ()  # of --max: an event, and its limit
    period: int = 1  # the longest that was asked for, in the event's unit
    names_events: bool = True  # or leaves them to pmu's default
    views: dict = field(default_factory=dict)  # a name, and the options of its report
    script: str = ""
    exit_status: int = 0
    outer: str = ""
    inner: str = ""

    def plays(self, *acts):
        return not set(acts).isdisjoint(self.script.split())

    @property
    def needs_root(self):
        return not self.plain_user or "pid-namespace" in self.disturbances or self.plays("setid-exec")

    @property
    def has_default_rate(self):
        return not self.options.keys() & {"-F", "-c"}

    def matches(self, patterns):
        text = " ".join((self.outer + self.inner).split())
        return all(re.search(pattern, text) for pattern in patterns)

    @property
    def replay(self):
        return f"tests/scenarios/run --board {self.place.name} --seeds {self.seed} -v"


class Dice(random.Random):
    def chance(self, percent):
        return self.random() * 100 < percent

    def pick(self, *rows):
        """A row is a weight and a value. A false weight leaves it out."""
        return self.choices([value for _, value in rows], [weight for weight, _ in rows])[0]

    def about(self, size):
        return max(1, int(size * self.uniform(0.5, 1.5)))


def place_of(seed):
    turn, rest = divmod(seed, ONE_SEED_IN_THIS_MANY_IS_A_BOARDS)
    return HOST if rest else BOARDS[turn % len(BOARDS)]


# ---- Who measures what


def choose_setting(scene, dice):
    board = scene.place.is_board
    scene.mode = dice.pick((52, "stat"), (4 * (board and not scene.place.is_silicon), "library"), (22, "record"), (9, "off-cpu"),
                           (6, "wall"), (9, "top"))
    if scene.mode == "library":
        return
    wide = scene.mode not in WAITS
    scene.target = dice.pick((48, "command"), (18, "-p"), (7, "-t"), (14 * wide, "-a"),
                             (5 * wide, "-C"), (14 * wide * board, "-G"))
    scene.cpu = dice.randrange(scene.place.cpus)
    scene.plain_user = scene.target in TASKS and scene.mode != "off-cpu" and dice.chance(25)
    crowded = scene.target in WHOLE_CPUS or scene.mode in WAITS
    for percent, name in (
        (45 if crowded else 15, "bystander"),
        (30 if scene.target in WHOLE_CPUS else 7, "pid-namespace"),
        (30 if scene.mode == "wall" else 7 * (scene.mode == "stat"), "seccomp"),
        (4, "few-descriptors"),
        (12 * (board and wide and not scene.plain_user), "quota"),
        (35 * (board and scene.place.cpus > 1 and not scene.plain_user), "hotplug"),
    ):
        if dice.chance(percent):
            scene.disturbances.add(name)
    if scene.place.is_board and "bystander" in scene.disturbances:
        scene.cpu = 0
        scene.disturbances.discard("hotplug")


def hardware(scene, name):
    return name if "all-modes" in scene.place.traits else name + ":u"


def choose_stat(scene, dice):
    board, root, options = scene.place.is_board, not scene.plain_user, scene.options
    command, tasks = scene.target == "command", scene.target in TASKS
    way = dice.pick((40, ""), (14, "-I"), (10 * command, "-r"), (10 * tasks, "--per-thread"),
                    ((16 if scene.place.has_pmu else 2) * command, "--exact"), (16, "--max"))
    if way and way != "--max":
        options[way] = {"-I": dice.choice((10, 25)), "-r": dice.choice((2, 3))}.get(way)
    if way in ("", "-I", "--max"):
        choose_window(scene, dice)
    whole_run = command and not options.keys() & {"-I", "-D", "-i", "--per-thread"}
    counts = scene.place.has_pmu and (root or "all-modes" not in scene.place.traits)
    instructions = hardware(scene, "instructions")
    scene.events = [name for percent, name in (
        (85 * counts, instructions),
        (30 * counts, hardware(scene, "cycles")),
        (70 * ("hotplug" not in scene.disturbances or tasks), "task-clock" if tasks else "cpu-clock"),
        (100, dice.pick((3, "page-faults:u"), (3 if root else 1, "page-faults"))),
        ((40 if root else 10) * (scene.target != "-G"), "context-switches"),
        (3 * tasks, "context-switches:u"),
        (3 * tasks, "task-clock:k"),
        (10 * whole_run, "user_time"),
        (5 * whole_run, "system_time"),
        (12 * whole_run, "peak_rss"),
        (12 * (board and root and tasks), "sched:sched_process_fork"),
        (12 * (board and root and tasks), "sched:sched_process_exit"),
        (12 * (board and root and tasks), dice.choice(("sched:sched_switch", "sched:sched_switch:u"))),
    ) if dice.chance(percent)]
    dice.shuffle(scene.events)
    if counts and (way == "--exact" or way in ("", "-r") and dice.chance(25)):
        scene.events += [instructions] * (MORE_THAN_THE_COUNTERS - scene.events.count(instructions))
    elif counts and way == "" and root and dice.chance(15):
        options["-M"] = "ipc"
    if way == "--max":
        choose_budget(scene, dice)


def choose_budget(scene, dice):
    event = next(name for name in scene.events if name.startswith(("instructions", "page-faults")))
    usual = 1000 if event.startswith("page-faults") else WORK_TO_COUNT * 1000
    limit = dice.pick((1, dice.about(usual * 0.7)), (1, 10**12))
    scene.budget = (event, limit)
    if dice.chance(30):
        scene.options["-M"] = f"work={event}"
        event = "work"
    scene.options["--max"] = f"{event}={limit}"


def choose_window(scene, dice):
    if dice.chance(16 if scene.mode == "stat" else 6):
        scene.options["-D"] = DELAY_MS
    if scene.target in TASKS and dice.chance(12):
        scene.options["-i"] = None


def choose_profile(scene, dice):
    board, options, mode = scene.place.is_board, scene.options, scene.mode
    suffix = ":u" if scene.plain_user else ""
    cycles = scene.place.has_pmu and not (scene.plain_user and "all-modes" in scene.place.traits)
    # On the host, every fault of the whole machine would be a flood of samples.
    faults = board or scene.target in TASKS
    event = "cpu-clock"
    if mode not in WAITS:
        event = dice.pick((5, "cpu-clock"), (9 * cycles, "cycles"), (2 * faults, "page-faults"))
    scene.events = [event + suffix]
    has_default = event == "cycles" and "half-pmu" not in scene.place.traits
    scene.names_events = mode not in WAITS and not (has_default and dice.chance(50))
    if event != "page-faults":
        hertz = dice.pick((14, None), (1, 20), (1, 99), (2, 499), (2, 2500))
        if mode == "wall":
            hertz = dice.pick((1, None), (3, 249))
        scene.period = 10**9 // (hertz or (DEFAULT_WALL_HERTZ if mode == "wall" else DEFAULT_HERTZ))
        counts_time = event == "cpu-clock" or not scene.place.is_silicon
        if hertz and mode not in WAITS and counts_time and dice.chance(30):
            options["-c"] = scene.period
        elif hertz:
            options["-F"] = hertz
    if mode == "top":
        options["-d"] = 0.1
        return
    wall = "--wall " if mode in WAITS else ""
    if wall and dice.chance(25):
        options["--stop-threads"] = None
    scene.views["table"] = wall + "-s comm,sym"
    if mode == "record":
        choose_window(scene, dice)
        if dice.chance(35):
            options["-g"] = None
            if event == "page-faults":
                scene.period = 11
    if dice.chance(15):
        options["--switch-output"] = "0.1s"
    elif dice.chance(40 if wall else 20):
        start = dice.randrange(0, 60)
        scene.views["window"] = f'{wall}-s comm,sym --time "$(window {start} {start + 40})"'
    if mode == "record" and dice.chance(50 if "-g" in options else 8):
        scene.views["children"] = "-s comm,sym --children"


# ---- What the target does


class Playwright:
    """Each method returns some acts. `size` is the microseconds of spinning that they may have."""

    def __init__(self, scene, dice):
        self.scene, self.dice = scene, dice
        disturbed = scene.disturbances
        # A board's CPUs share one clock, so only one of them may be busy.
        self.may_move = scene.place.cpus > 1 and not (scene.place.is_board and "bystander" in disturbed)
        self.wants_faults = scene.mode == "stat" or scene.events[0].startswith("page-faults")
        self.scale = LONG_PROFILE if scene.mode == "record" and dice.chance(15) else 1
        self.reruns = bool(scene.options.keys() & {"-r", "--exact"})

    def spin(self, size):
        return f"spin-{self.dice.choice('ab')} {self.dice.about(size)}"

    def touch(self, pages=600):
        return f"touch-{self.dice.choice('ab')} {self.dice.about(pages)}"

    def work(self, size):
        if self.dice.chance(70 if self.wants_faults else 10):
            return f"{self.spin(size)} {self.touch()}"
        return self.spin(size)

    def sleep(self, size):
        return f"sleep {self.dice.about(40_000 if self.scene.mode in WAITS else 10_000)} {self.work(size)}"

    def loop(self, size):
        dice = self.dice
        turns = dice.randint(10, 40)
        turn = dice.pick(
            (2, f"spin-a {dice.about(size / turns * 0.7)} spin-b {dice.about(size / turns * 0.3)}"),
            (2, f"{self.spin(size / turns / 3)} sleep {dice.about(600)}"),
            (2 * self.wants_faults, f"touch-a {dice.randint(5, 9)} touch-b {dice.randint(2, 4)} "
                                    f"{self.spin(size / turns)}"))
        return f"times {turns} {{ {turn} }}"

    def timer_loop(self, size):
        """Works at 1 kHz. Only a rate that pmu chose must keep out of step with it for long."""
        is_long = self.scene.mode != "stat" and self.scene.has_default_rate and self.scale == 1
        turns = int(size / 250) + 1 if is_long else self.dice.randint(10, 40)
        return f"times {turns} {{ {self.spin(250)} pace 1000 }}"

    def naps(self, size):
        """Beside a bystander, each wake-up is followed by a wait for the CPU."""
        return f"nice 6 times {self.dice.randint(20, 40)} {{ sleep 200 {self.spin(size / 60)} }}"

    def short_tasks(self, size):
        dice = self.dice
        tasks = dice.randint(15, 40) * (3 if size > WORK_TO_SAMPLE else 1)
        way = dice.pick((3, "fork {"), (1, "fork { exec"), (1, "threads 1 {"))
        work = dice.pick((3, self.spin(size / tasks)), (1, self.touch(20)), (1, ""))
        return f"times {tasks} {{ {way} {work} }} }}"

    def threads(self, size):
        count = self.dice.choice((1, 1, 2, 3, 6))
        return f"threads {count} {{ {self.work(size / count)} }}"

    def child(self, size):
        way = self.dice.pick((8, "fork"), (1, "unwaited"), (1, "ignored"))
        return f"{way} {{ {self.program()} {self.phrases(size, self.dice.choice((1, 1, 2)))} }}"

    def program(self):
        return self.dice.pick((5, ""), (3, "exec"), (2, "setid-exec"))

    def migrate(self, size):
        move = f"cpu {self.dice.randrange(self.scene.place.cpus)}"
        if "half-pmu" in self.scene.place.traits and self.dice.chance(40):
            visit = f"{move} {self.spin(size / 15)}"
            return self.dice.choice((f"{visit} cpu 0 ", f"fork {{ {visit} }} ")) + self.work(size)
        return f"{move} {self.work(size)}"

    def replug(self, size):
        cpu = self.dice.randrange(1, self.scene.place.cpus)
        return f"cpu 0 replug {cpu} cpu {self.dice.choice((0, cpu, cpu))} {self.work(size)} cpu 0"

    def once(self, size):
        return f"once {{ {self.work(size)} }}"

    def phrases(self, size, count):
        weights = [self.dice.uniform(0.1, 1) for _ in range(count)]
        return " ".join(self.phrase(size * weight / sum(weights)) for weight in weights)

    def phrase(self, size):
        return self.dice.pick(
            (5, self.work), (6 if self.scene.mode in WAITS else 2, self.sleep), (3, self.loop),
            (1, self.timer_loop), (3, self.short_tasks), (3, self.threads), (5, self.child),
            (4 * self.may_move, self.migrate), (3 * self.reruns, self.once))(size)

    def ending(self, size):
        scene, dice = self.scene, self.dice
        attached = scene.target in ATTACHED
        # The end of a namespace kills what is left in it.
        may_outlive = attached or "pid-namespace" not in scene.disturbances
        may_stay = may_outlive and not self.reruns
        # The first thread's id passes to another, so that there is no telling whose work is whose.
        may_swap = scene.target != "-t" and not scene.options.keys() & {"-i", "--per-thread"}
        ending = dice.pick(
            (45, ""),
            (45 * attached, "idle"),
            (60 * (scene.mode in WAITS and "bystander" in scene.disturbances), self.naps(size)),
            (6, f"exec {self.work(size)}"),
            (6, f"setid-exec {self.work(size)}"),
            (5 * may_swap, f"threads 1 {{ exec {self.work(size)} }}"),
            (8 * may_outlive, f"orphan {{ {self.spin(1500)} }}"),
            (4 * may_stay, "orphan { idle }"),
            (4 * (may_stay and not attached), f"orphan {{ until-over {{ spin-a 1000 }} {self.work(size)} }}"),
            ((14 if attached else 5) * may_stay, f"daemonize sleep {dice.about(20_000)} {self.work(size)}"),
            (3 * (not attached and not self.reruns), "exit 3"))
        if ending == "exit 3":
            scene.exit_status = 3
        return ending

    def script(self):
        scene, dice = self.scene, self.dice
        size = WORK_TO_COUNT if scene.mode == "stat" else WORK_TO_SAMPLE * self.scale
        if len(scene.events) >= MORE_THAN_THE_COUNTERS and "--exact" not in scene.options:
            size = WORK_TO_MULTIPLEX
        if "--switch-output" in scene.options or scene.mode == "top":
            size *= 2
        parts = []
        if "bystander" in scene.disturbances or scene.target == "-C":
            parts.append(f"cpu {scene.cpu}")
        if "bystander" in scene.disturbances and dice.chance(40):
            parts.append("nice 4")
            size /= 2
        if "quota" in scene.disturbances and scene.target != "-G":
            parts.append("enter")
        beside = scene.target in ATTACHED and dice.chance(50)
        if scene.target in ATTACHED:
            parts += [self.work(size / 8)] * dice.chance(40)
            parts += [f"beside {{ gate {self.work(size / 3)} }}"] * beside + ["ready gate"]
        if "-D" in scene.options:
            parts.append(f"{self.touch(300)} sleep {SLEEP_PAST_DELAY}")
        body = [self.phrase(size * share) for share in dice.choice(((1,), (0.6, 0.4), (0.9, 0.1), (0.5, 0.3, 0.2)))]
        if "hotplug" in scene.disturbances:
            body.append(self.replug(size / 2))
        dice.shuffle(body)
        if scene.target == "-G":
            # The first process stays outside, as a service manager does.
            for index, phrase in enumerate(body):
                restarts = index and dice.chance(30)
                parts += ["remake"] * restarts + [f"fork {{ enter {phrase} }}", self.work(size / 4)]
        else:
            parts += body + ["join"] * beside + [self.ending(size / 2)]
        return " ".join(" ".join(parts).split())


# ---- The scripts for stage.sh


def pmu_command(scene, dice):
    words = []
    if "few-descriptors" in scene.disturbances:
        words += ["with_descriptors", dice.randint(16, 28)]
    if "seccomp" in scene.disturbances:
        words += ["deny-perf", dice.choice(("EPERM", "ENOSYS"))]
    words += {"stat": ["pmu stat --json -o counts"], "top": ["pmu top --json -s comm,sym"],
              "record": ["pmu record"], "off-cpu": ["pmu record --off-cpu"],
              "wall": ["pmu record --wall"]}[scene.mode]
    if not scene.budget:
        words.append("--strict")
    if scene.names_events:
        events = ",".join(scene.events)
        if scene.mode == "stat" and can_group(scene) and dice.chance(20):
            events = "{" + events + "}"
        words += ["-e", shlex.quote(events)]
    for flag, value in scene.options.items():
        joiner = "=" if flag.startswith("--") else " "
        words.append(flag if value is None else flag + joiner + shlex.quote(str(value)))
    words += {"command": [], "-p": ["-p $TARGET"], "-t": ["-t $TARGET"], "-a": ["-a"],
              "-C": ["-C", scene.cpu], "-G": ["-G $ACTOR_CGROUP"]}[scene.target]
    words.append("-- cue cue" if scene.target in ATTACHED else "-- actor " + scene.script)
    return " ".join(map(str, words))


def can_group(scene):
    plain = {"instructions:u", "cycles:u", "page-faults:u", "task-clock", "cpu-clock"}
    return len(scene.events) < MORE_THAN_THE_COUNTERS and plain.issuperset(scene.events)


def write_scripts(scene, dice):
    outer, inner = [], []
    if "bystander" in scene.disturbances:
        work = "spin-a 2000 touch-a 20" if scene.mode == "stat" else "spin-a 2000"
        outer.append(f"bystander cpu {scene.cpu} ready until-over {{ {work} }}")
    if "quota" in scene.disturbances:
        outer.append("cgroup '5000 10000'")
    elif scene.target == "-G":
        outer.append("cgroup max")
    if scene.plain_user:
        outer.append("plain_user")
    if "pid-namespace" in scene.disturbances:
        outer.append("pid_namespace")
    if scene.target in ATTACHED:
        inner.append("target " + scene.script)
    inner.append("measure " + pmu_command(scene, dice))
    inner += [f"report {name} {options}" for name, options in scene.views.items()]
    outer += ["inside"] + ["plug_in"] * ("hotplug" in scene.disturbances)
    scene.outer = "\n".join(outer) + "\n"
    scene.inner = "\n".join(inner) + "\n"


def write_library(scene, dice):
    """pmu.h counts one thread from inside, so the script is in the words of count-steps."""
    scene.events = [hardware(scene, "instructions"), hardware(scene, "cycles")]
    chains = [f"spin {dice.about(30)}"]
    for _ in range(dice.randint(1, 3)):
        chains.append(dice.pick(
            (2, "sleep 5"), (2, "child"), (1, "threads 3"), (1, "times 20 child"),
            (4 * (scene.place.cpus > 1), f"cpu {dice.randrange(scene.place.cpus)}")) + f" spin {dice.about(10)}")
    scene.script = " , ".join(chains)
    scene.outer = f"user_access {dice.randint(0, 1)}\ninside\nuser_access 0\n"
    scene.inner = f"keep measure count-steps {','.join(scene.events)} {scene.script}\n"


def generate(seed, place):
    scene, dice = Scenario(seed, place), Dice(f"{place.name} {seed}")
    choose_setting(scene, dice)
    if scene.mode == "library":
        write_library(scene, dice)
        return scene
    (choose_stat if scene.mode == "stat" else choose_profile)(scene, dice)
    scene.script = Playwright(scene, dice).script()
    write_scripts(scene, dice)
    return scene
