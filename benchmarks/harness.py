"""Runs Habitus and the outside scripts as a user would: each in a process of its own."""

import json
import os
import subprocess
import sys
import threading
import time


def run(*arguments, watch=None):
    """Runs Python. Returns what it printed, its wall seconds and its peak memory in GiB.

    `watch` is called with its process id, on another thread.
    """
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    )
    if watch:
        threading.Thread(target=watch, args=[process.pid], daemon=True).start()
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(map(str, arguments))}")
    gib = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return printed, time.perf_counter() - started, gib


def habitus(*arguments, watch=None):
    """A command's summary, with the whole process's `seconds` and `gib`."""
    printed, seconds, gib = run("-m", "habitus", *arguments, "--json", watch=watch)
    return json.loads(printed) | {"seconds": seconds, "gib": gib}


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)
