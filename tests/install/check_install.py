"""Follows docs/install.md in a temporary folder: its commands, its CMake files and its program.

It needs Debian's packaging tools, and installs nothing on the system.
"""
import filecmp
import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/install.md").read_text()
TEMPORARY = tempfile.TemporaryDirectory()
WORK = Path(TEMPORARY.name).resolve()
SOURCE, HOST = WORK / "mlcore", WORK / "host"
EMBEDDED = {
    "openblas": "libopenblas-pthread-dev",
    "lapack": "liblapacke-dev",
    "jansson": "libjansson-dev",
}


def block(heading: str, language: str) -> str:
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return section.split(f"```{language}\n")[1].split("```")[0]


def shell(script: str, folder: Path, **variables: object) -> str:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert result.returncode == 0, f"{script}\n{result.stdout}"
    return result.stdout


def write_host(lists: str = "", is_cpp: bool = False) -> None:
    """Always in the same folder, so that ccache knows the files of a fetched mlcore again."""
    shutil.rmtree(HOST, ignore_errors=True)
    HOST.mkdir()
    if is_cpp:
        lists = lists.replace("project(app C)", "project(app CXX)").replace("main.c", "main.cpp")
    (HOST / "CMakeLists.txt").write_text(lists)
    (HOST / ("main.cpp" if is_cpp else "main.c")).write_text(block("A program to build", "c"))


def needed(library: Path) -> set[str]:
    names = re.findall(r"NEEDED.*\[(lib\w+)", shell(f"readelf -d '{library}'", WORK))
    return set(names)


def host_cache() -> dict[str, str]:
    text = (HOST / "build/CMakeCache.txt").read_text()
    return dict(re.findall(r"^([\w.]+):\w+=(.*)$", text, re.M))


def host_commands() -> dict[str, list[str]]:
    entries = json.loads((HOST / "build/compile_commands.json").read_text())
    return {entry["file"]: entry["command"].split() for entry in entries}


def setUpModule() -> None:
    """Makes a git repository of the checkout's files as they are now."""
    SOURCE.mkdir()
    shell(
        "git ls-files -z --cached --others --exclude-standard | "
        'tar -c --null -T - --ignore-failed-read | tar -x -C "$SOURCE"',
        ROOT,
        SOURCE=SOURCE,
    )
    shell(
        "git init -b main; git add -A; "
        "git -c user.name=test -c user.email= -c commit.gpgsign=false commit -m test",
        SOURCE,
    )
    os.environ["CMAKE_C_COMPILER_LAUNCHER"] = "ccache"
    os.environ.setdefault("CCACHE_DIR", str(WORK / "ccache"))
    os.environ["MLCORE_URL"] = SOURCE.as_uri()


def tearDownModule() -> None:
    TEMPORARY.cleanup()


class Installation(unittest.TestCase):
    def assert_app_runs(self, heading: str, **variables: object) -> None:
        printed = shell(block(heading, "sh"), HOST, **variables)
        self.assertTrue(printed.endswith(block("A program to build", "text")), printed)

    def assert_pkg_config_finds(self, library: Path) -> None:
        write_host()
        self.assert_app_runs(
            "With pkg-config",
            PKG_CONFIG_LIBDIR=library.parent / "pkgconfig",
            LD_LIBRARY_PATH=library.parent,
        )

    def assert_stands_alone(self, prefix: Path) -> Path:
        """Checks an installed tree, and returns its library."""
        self.assertEqual(
            sorted(os.listdir(prefix / "include/mlcore")),
            sorted(os.listdir(SOURCE / "include/mlcore")),
        )
        for path in prefix.rglob("*"):
            self.assertFalse(path.is_file() and bytes(WORK) in path.read_bytes(), path)
        [library] = prefix.rglob("libmlcore.so.0")
        for binary in library, prefix / "bin/mlcore-bench":
            self.assertNotRegex(shell(f"readelf -d '{binary}'", WORK), "RPATH|RUNPATH")
        shell("bin/mlcore-bench --help", prefix, LD_LIBRARY_PATH=library.parent)
        return library

    def test_an_installed_tree_works_after_it_has_moved(self) -> None:
        for blas, needs in ("private", ""), ("shared", "libopenblas libjansson"):
            with self.subTest(blas):
                shell(f"cmake -B build -DMLCORE_BLAS={blas}", SOURCE)
                shell(block("From source", "sh"), SOURCE, PREFIX="/opt/first", DESTDIR=WORK)
                prefix = (WORK / "opt/first").rename(WORK / blas)
                library = self.assert_stands_alone(prefix)
                self.assertEqual(
                    needed(library) - {"liblapacke"}, {"libc", "libm", "libz", *needs.split()}
                )
                self.assert_pkg_config_finds(library)

                lists = block("With find_package", "cmake")
                for is_cpp in False, True:
                    write_host(lists, is_cpp)
                    self.assert_app_runs("With find_package", PREFIX=prefix)
                    self.assertIn(prefix, Path(host_cache()["mlcore_DIR"]).parents)
                write_host(lists.replace("mlcore 0.1", "mlcore 99"))
                with self.assertRaisesRegex(AssertionError, "considered but not accepted"):
                    self.assert_app_runs("With find_package", PREFIX=prefix)

    def test_the_debian_package_is_complete(self) -> None:
        shell("cmake -B build -DMLCORE_BLAS=private", SOURCE)
        shell("umask 077\n" + block("As a Debian package", "sh"), SOURCE)
        [package] = SOURCE.glob("mlcore_*.deb")
        depends = shell(
            "dpkg -x $DEB deb; dpkg -e $DEB control; dpkg -f $DEB Depends", WORK, DEB=package
        )
        self.assertEqual(
            {entry.split()[0] for entry in depends.split(",")},
            {"libc6", "zlib1g", "libjansson4", "libpopt0"},
        )
        self.assertEqual((WORK / "control/triggers").read_text(), "activate-noawait ldconfig\n")
        self.assertIn("libmlcore 0 mlcore (>=", (WORK / "control/shlibs").read_text())

        library = self.assert_stands_alone(WORK / "deb/usr")
        self.assertNotIn(".symtab", shell(f"readelf -S '{library}'", WORK))
        self.assertEqual(shell("find deb/usr ! -perm -o=r", WORK), "")
        notices = WORK / "deb/usr/share/doc/mlcore"
        self.assertTrue(filecmp.cmp(notices / "copyright", ROOT / "LICENSE"))
        for name, owner in EMBEDDED.items():
            self.assertTrue(
                filecmp.cmp(notices / f"copyright.{name}", f"/usr/share/doc/{owner}/copyright")
            )
        self.assert_pkg_config_finds(library)

    def test_fetch_content_serves_c_and_cpp_hosts(self) -> None:
        for is_cpp in False, True:
            write_host(block("With FetchContent", "cmake"), is_cpp)
            self.assert_app_runs("With FetchContent")
            self.assertFalse((HOST / "build/compile_commands.json").exists())
        shell("cmake -B build -DMLCORE_INSTALL=ON; cmake --install build --prefix installed", HOST)
        self.assert_pkg_config_finds(
            next((HOST / "installed").rename(WORK / "fetched").rglob("*.so"))
        )

    def test_fetch_content_leaves_its_host_alone(self) -> None:
        lists = block("With FetchContent", "cmake").replace(
            "include(", "enable_testing()\ninclude("
        )
        configure = (
            "cmake -B build -G 'Unix Makefiles' -DMLCORE_URL=$MLCORE_URL "
            "-DCMAKE_C_FLAGS=-ffast-math -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
        )
        write_host(re.sub(r".*(MakeAvailable|mlcore::).*", "", lists))
        shell(configure, HOST)
        cache, [(main, command)] = host_cache(), host_commands().items()

        write_host(lists)
        shell(configure, HOST)
        changed = {name for name, _ in host_cache().items() - cache.items()}
        allowed = re.compile(r"mlcore|zlib|thread|^FETCHCONTENT|^GIT_|NUMBER_OF_MAKEFILES", re.I)
        self.assertEqual({name for name in changed if not allowed.search(name)}, set())

        commands = host_commands()
        self.assertEqual(
            set(commands.pop(main)) ^ set(command), {f"-I{HOST}/build/_deps/mlcore-src/include"}
        )
        for ours in commands.values():
            self.assertIn("-O3", ours)
            self.assertGreater(ours.index("-fno-fast-math"), ours.index("-ffast-math"))
        for target in HOST.glob("build/_deps/mlcore-build/**/CMakeFiles/*.dir"):
            self.assertRegex(target.name, r"^mlcore[._](?!report)")
        self.assertIn("Total Tests: 0", shell("ctest -N", HOST / "build"))
        shell("cmake --install build --prefix installed; test ! -e installed", HOST)


if __name__ == "__main__":
    unittest.main(verbosity=2)
