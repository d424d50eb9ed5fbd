"""Runs clang-tidy once on each source file of a build. Vector code is seen in its last variant."""
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main(build: Path) -> int:
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {entry["file"]: entry for entry in entries
                if build not in Path(entry["file"]).parents}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(folder, "compile_commands.json").write_text(json.dumps(list(commands.values())))

        def passes(file: str) -> bool:
            result = subprocess.run(["clang-tidy", "--quiet", "-p", folder, file],
                                    capture_output=True, text=True)
            if result.returncode:
                print(result.stdout or result.stderr, end="")
            return result.returncode == 0

        return list(pool.map(passes, commands)).count(False)


if __name__ == "__main__":
    sys.exit(1 if main(Path(sys.argv[1]).resolve()) else 0)
