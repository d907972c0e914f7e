#!/usr/bin/env python3
"""Checks that the models fail when the protocols are broken as breaks/*.txt say, and that every model has a break.

Usage: loom-tests/breaks.py [part of a break's name or file ...]

An entry is:

    file under runtime/src: what is broken
    - enough text to be unique, with one «expression» marked
    + the expression that replaces it
    the start of the name of each model that must then fail, one a line

It works on a temporary copy of the workspace. All breaks go into one build, each behind a test of a variable.
"""

import collections
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).resolve().parent.parent
Break = collections.namedtuple("Break", "name file old new models")
SWITCH = """
fn is_broken(name: &str) -> bool {
    static BREAK: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| std::env::var("BREAK").unwrap());
    *BREAK == name
}
"""


def read_breaks():
    text = "\n\n".join(path.read_text().strip() for path in sorted(ROOT.glob("loom-tests/breaks/*.txt")))
    for entry in text.strip().split("\n\n"):
        title, old, new, *models = entry.split("\n")
        file, name = title.split(": ")
        yield Break(name, file, old.removeprefix("- "), new.removeprefix("+ "), models)


def install(source, breaks):
    spans = collections.defaultdict(list)
    for each in breaks:
        before, old, after = re.fullmatch(r"(.*)«(.*)»(.*)", each.old).groups()
        before, old, after = (r"\s+".join(map(re.escape, part.split(" "))) for part in (before, old, after))
        found = list(re.finditer(f"{before}({old}){after}", source))
        if len(found) != 1:
            sys.exit(f"{each.name}: the old text occurs {len(found)} times in {each.file}")
        spans[found[0].span(1)].append(each)
    limit = len(source)
    for (start, end), here in sorted(spans.items(), reverse=True):
        if end > limit:
            sys.exit(f"{here[0].name}: overlaps another break")
        arms = "".join(f'if crate::is_broken("{each.name}") {{ {each.new} }} else ' for each in here)
        source, limit = f"{source[:start]}({arms}{{ {source[start:end]} }}){source[end:]}", start
    return source


def build(copy, breaks):
    """Returns each test's executable, by the test's full name."""
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns("target", ".git"))
    for file in {each.file for each in breaks}:
        path = copy / "runtime/src" / file
        path.write_text(install(path.read_text(), [each for each in breaks if each.file == file]))
    for crate in ["src/lib.rs", "tests/timer_heap.rs"]:
        with open(copy / "loom-tests" / crate, "a") as root:
            root.write(SWITCH)
    command = ["cargo", "test", "-p", "loom-tests", "--no-run", "--color=never"]
    log = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    if log.returncode:
        sys.exit(log.stderr)
    tests = {}
    for executable in re.findall(r"Executable .*\((.*)\)", log.stderr):
        listing = subprocess.check_output([copy / executable, "--list"], text=True)
        tests.update((test, copy / executable) for test in re.findall(r"(?m)^(.*): test$", listing))
    return tests


def failure(executable, test, name):
    """Returns the test's first panic message, or None if it passes."""
    environment = {**os.environ, "BREAK": name, "RUST_BACKTRACE": "0"}
    command = [executable, "--exact", test, "--nocapture"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    panic = re.search(r"panicked at .*\n(.{0,70})", run.stderr)
    return None if run.returncode == 0 else panic[1] if panic else f"exit status {run.returncode}"


def main():
    breaks, wanted, faults = list(read_breaks()), sys.argv[1:], []
    with tempfile.TemporaryDirectory() as directory:
        tests = build(pathlib.Path(directory) / "workspace", breaks)
        # The timer heap's test brings the unit tests of the runtime's own `sys` with it.
        covered = {test for test in tests if "::stand_ins::" in test or test.startswith("sys::")}
        for each in breaks:
            for model in each.models:
                matches = [test for test in tests if test.split("::")[-1].startswith(model)]
                if len(matches) != 1:
                    sys.exit(f"{each.name}: {len(matches)} models begin with {model}")
                covered.update(matches)
                if not wanted or any(part in f"{each.file}: {each.name}" for part in wanted):
                    message = failure(tests[matches[0]], matches[0], each.name)
                    print(f"{each.name} | {model} | {message or 'NOT CAUGHT'}", flush=True)
                    faults += [] if message else [f"{model} survives: {each.name}"]
        faults += [f"{test} has no break" for test in tests if test not in covered]
        if not wanted:
            faults += [f"{test} fails unbroken" for test in tests if failure(tests[test], test, "")]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
