"""Runs the manual's examples in one language, and compares what each prints with the text below it.

Usage: check_examples.py SOURCE_FOLDER LIBRARY c|cpp COMPILER [FLAG...]
       check_examples.py SOURCE_FOLDER LIBRARY python INTERPRETER

Each example is a whole program, and runs in an empty folder of its own.
"""
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

STANDARDS = {"c": "-std=c99", "cpp": "-std=c++17"}
OPTIONAL_MODULE = re.compile(r"ModuleNotFoundError: No module named '(torch|safetensors)'")

root, library = (Path(path).resolve() for path in sys.argv[1:3])
language, *tool = sys.argv[3:]


def examples():
    """Yields each example's place, its code and what it should print."""
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        text = page.read_text()
        for block in re.finditer(rf"```{language}\n(.*?)```(?:\n\n```text\n(.*?)```)?", text, re.S):
            line = text.count("\n", 0, block.start()) + 1
            yield f"{page.relative_to(root)}:{line}", block[1], block[2]


def run(code):
    """Returns the result of the example's last step, or of the first that fails."""
    source = f"example.{language}"
    steps = [[*tool, "-B", source]]
    if language in STANDARDS:
        steps = [[*tool, STANDARDS[language], "-Wall", "-Wextra", "-Werror", "-pthread", source,
                  f"-I{root}/include", library, f"-Wl,-rpath,{library.parent}", "-o", "example"],
                 ["./example"]]
    environment = dict(os.environ, PYTHONPATH=root / "bindings/python", MLCORE_LIBRARY=library)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, source).write_text(code)
        for step in steps:
            result = subprocess.run(step, cwd=folder, env=environment, capture_output=True,
                                    text=True)
            if result.returncode:
                break
    return result


def check(example):
    """Returns whether the example passes, and a line about it."""
    place, code, expected = example
    if expected is None:
        return False, f"{place} lacks the text block of its output"
    result = run(code)
    if missing := OPTIONAL_MODULE.search(result.stderr):
        return True, f"[  SKIPPED ] example at {place}, which needs {missing[1]}"
    if result.returncode or result.stdout != expected:
        return False, f"{place} ended with {result.returncode}:\n{result.stdout}{result.stderr}"
    return True, f"{place} prints what the manual says"


with ThreadPoolExecutor(os.cpu_count()) as pool:
    outcomes = list(pool.map(check, examples()))
for _, message in outcomes:
    print(message)
sys.exit(0 if all(passed for passed, _ in outcomes) else 1)
