"""Runs Habitus and its rivals as a user would: each in a process of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir
from typing import NamedTuple


class Run(NamedTuple):
    printed: str
    seconds: float
    cpu_seconds: float
    gib: float  # peak memory, with the mapped files, which the system keeps only while it has room
    own_gib: float  # without them; on Linux only
    disk_gib: float  # the most that was added to the temporary folder's disk; on Linux only


def run(*arguments, until_it_prints=False):
    """Runs Python."""
    started, used = time.perf_counter(), shutil.disk_usage(gettempdir()).used
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    )
    with ThreadPoolExecutor(1) as watcher:
        peaks = watcher.submit(_watch, process.pid, used)
        printed = process.stdout.readline() if until_it_prints else process.stdout.read()
        if is_stopped := until_it_prints and printed:
            process.kill()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status and not is_stopped:
        raise SystemExit(f"Failed: {' '.join(map(str, arguments))}")
    gib = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return Run(printed, seconds, usage.ru_utime + usage.ru_stime, gib, *peaks.result())


def _watch(pid, used):
    memory = disk = 0
    with suppress(OSError, TypeError):  # how a process that has ended shows
        while True:
            own = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
            memory = max(memory, int(own) * 1024)
            disk = max(disk, shutil.disk_usage(gettempdir()).used - used)
            time.sleep(0.05)
    return memory / 2**30, disk / 2**30


def script(name):
    """The file of another benchmark."""
    return Path(__file__).with_name(f"{name}.py")


def habitus(*arguments):
    """A command's summary, with the figures of its whole process."""
    figures = run("-m", "habitus", *arguments, "--json")._asdict()
    return json.loads(figures.pop("printed")) | figures


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)
