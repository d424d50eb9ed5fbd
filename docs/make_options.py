"""Writes options.md from the library's own option tables.

Usage: make_options.py PRINTER PAGE [--check], where PRINTER prints mlc_library_options_json.
"""
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TITLES = {
    "kinds": "Model kinds",
    "shared": "Shared options",
    "optimizers": "Optimizers",
    "schedules": "Schedules",
    "transforms": "Transforms",
    "layers": "Layers",
    "activations": "Activations",
    "losses": "Losses",
    "datasets": "Datasets",
    "inspection": "Looking inside",
    "metrics": "Metrics",
    "selection": "Model selection",
}


def values(option: dict[str, str]) -> str:
    if option["type"] in ("flag", "choice"):
        return ", ".join(f"`{word}`" for word in option["values"].split())
    if option["type"] == "text":
        return "text"
    low, high, *words = option["values"].split()
    kind = "integer, or two as in `3,5`," if option["type"] == "pair" else option["type"]
    return " or ".join([f"{kind} in {low} {high}", *(f"`{word}`" for word in words)])


def component(item: dict[str, Any]) -> Iterator[str]:
    defaults = f" Its own defaults are `{item['defaults']}`." if item.get("defaults") else ""
    yield f"\n**`{item['name']}`**: {item['help']}{defaults}"
    if item["options"]:
        yield "\n| option | default | values | meaning |\n| --- | --- | --- | --- |"
    for option in item["options"]:
        default = f"`{option['default']}`" if option["default"] else "required"
        yield f"| `{option['name']}` | {default} | {values(option)} | {option['help']} |"


def page(tables: dict[str, Any]) -> Iterator[str]:
    yield "# Options\n"
    yield "This page is made from the library's option tables, which `mlc_library_options_json`"
    yield "gives as JSON. A model takes the options of its kind, the shared ones, and those of its"
    yield "optimizer, schedule and loss. A layer takes those of its activation too."
    for key, items in tables.items():
        yield f"\n## {TITLES[key]}"
        for item in items:
            yield from component(item)


if __name__ == "__main__":
    text = "\n".join(page(json.loads(subprocess.check_output(sys.argv[1])))) + "\n"
    path = Path(sys.argv[2])
    if "--check" not in sys.argv:
        path.write_text(text)
    elif path.read_text() != text:
        sys.exit(f"{path} is out of date: build the target options_page")
