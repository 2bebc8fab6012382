"""split.py MILLISECONDS: 75% of that CPU time under heavy and 25% under light."""
import sys
import time


def spin(turns):
    x = 0
    for _ in range(turns):
        x = (x * x + 1) % 251


def heavy(turns):
    spin(3 * turns)


def light(turns):
    spin(turns)


def outer(end):
    rounds = 0
    while time.process_time() < end:
        rounds += 1
        turns = 20000 + rounds * 6180 % 10000
        heavy(turns)
        light(turns)


outer(time.process_time() + int(sys.argv[1]) / 1000)
