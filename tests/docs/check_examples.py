"""Compiles and runs each C example in the manual, and compares what it prints with the text below.

Usage: check_examples.py SOURCE_FOLDER LIBRARY_FOLDER COMPILER [FLAG...]
"""
import re
import subprocess
import sys
import tempfile
from pathlib import Path

root, library, *compiler = sys.argv[1:]
checked = 0
for page in [Path(root, "README.md"), *Path(root, "docs").glob("*.md")]:
    text = page.read_text()
    examples = re.findall(r"```c\n(.*?)```\n\n```text\n(.*?)```", text, re.S)
    assert len(examples) == text.count("```c\n"), f"{page}: an example lacks its output"
    for code, expected in examples:
        with tempfile.TemporaryDirectory() as folder:
            source, program = Path(folder, "example.c"), Path(folder, "example")
            source.write_text(code)
            subprocess.run([*compiler, "-std=c99", "-Wall", "-Wextra", "-Werror", source,
                            f"-I{root}/include", f"-L{library}", "-lmlcore",
                            f"-Wl,-rpath,{library}", "-o", program], check=True)
            printed = subprocess.check_output([program], text=True)
        assert printed == expected, f"{page}: an example printed\n{printed}"
        checked += 1
assert checked > 0
print(f"{checked} examples print what the manual says")
