"""Runs a command again and again, with a real kill or a full disk at each point of its writing.

python faults.py FOLDER OUTPUT COMMAND...

Each run is a fork that starts from a copy of FOLDER. For each, prints one line of JSON: how it
ended, and the state of OUTPUT after it and after the command has been run once more.
"""

import hashlib
import itertools
import json
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import pyarrow.parquet as pq

import habitus
from habitus.cli import main

folder, output, *command = sys.argv[1:]
if command[0] != "ingest":
    import sklearn.utils.extmath  # noqa: F401  (imported before forking, to save time)

    import habitus.model.pretraining
else:
    import habitus.io.ingestion.ingest


def in_fork(work, prepare=lambda: None):
    if not (child := os.fork()):
        status = 99
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            prepare()
            work()
            status = 0
        except SystemExit as end:
            status = end.code or 0
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def run():
    sys.argv = ["habitus", *command]
    main()


def kill_before_change(number):
    """Those that count are each rename, a write halfway through, and the deletion that follows."""
    changes, renamed = itertools.count(), []

    def hook(event, arguments):
        is_halfway = (
            event == "open" and "w" in str(arguments[1]) and "time.npy" in str(arguments[0])
        )
        if event == "os.rename":
            renamed[:] = [True]
        elif not is_halfway and not (event == "os.remove" and renamed and renamed.pop()):
            return
        if next(changes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    return lambda: sys.addaudithook(hook)


def limit_files(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def state():
    def describe():
        if command[0] == "ingest":
            found = habitus.Store(output).summary()
        else:
            found = (
                habitus.load(output).id
                if command[0] == "pretrain"
                else pq.read_table(output).to_pydict()
            )
        Path("state").write_text(hashlib.sha256(repr(found).encode()).hexdigest())

    return Path("state").read_text() if in_fork(describe) == 0 else "unreadable"


def attempt(name, fault):
    os.chdir(shutil.copytree(folder, Path(folder).with_name(name)))
    status = in_fork(run, fault)
    after = state()
    again = in_fork(run) if status else 0
    litter = [str(path) for path in Path().rglob("habitus-scratch")]
    report = {"fault": name, "status": status, "after": after, "again": again, "litter": litter}
    print(json.dumps(report | {"in_the_end": state() if status else after}), flush=True)
    return status


os.chdir(folder)
print(json.dumps({"before": state()}), flush=True)
for number in itertools.count():
    if not attempt(f"kill {number}", kill_before_change(number)):
        break
for size in (100, 5000):
    attempt(f"full at {size}", limit_files(size))
