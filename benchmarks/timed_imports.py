"""Runs a command of Habitus, and then prints the CPU seconds that went on imports.

python benchmarks/timed_imports.py VERB ARGUMENT...

Commands import what they need as they go, so their imports cannot be timed ahead of them.
"""

import builtins
import importlib
import threading
from time import thread_time

spent = []
inside = threading.local()


def timed(importer):
    def timed_importer(*arguments, **options):
        if getattr(inside, "an_import", False):
            return importer(*arguments, **options)
        inside.an_import = True
        started = thread_time()
        try:
            return importer(*arguments, **options)
        finally:
            spent.append(thread_time() - started)
            inside.an_import = False

    return timed_importer


def main():
    builtins.__import__ = timed(builtins.__import__)
    importlib.import_module = timed(importlib.import_module)
    try:
        from habitus import cli

        cli.main()
    finally:
        print(sum(spent))


if __name__ == "__main__":
    main()
