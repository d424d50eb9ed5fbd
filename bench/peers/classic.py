"""Times the classic models, transforms and metrics beside scikit-learn's, in one process."""

import argparse
import re
import time
import warnings
from statistics import geometric_mean, median
from typing import Any

from classic_races import Race, everything_at, workloads
from compare import pin_to_cores

# Idle threads of OpenMP and OpenBLAS spin for up to this long, and would take a core from the next
# contestant. A quick call is repeated for as long as a stint.
SETTLING_SECONDS, STINT_SECONDS = 0.25, 0.03

# A peer that is this many times slower than another in the first round runs no more.
HOPELESS = 2


def timed(contestant: Any) -> tuple[float, Any]:
    calls, started = 0, time.perf_counter()
    while not calls or time.perf_counter() - started < STINT_SECONDS:
        answer = contestant()
        calls += 1
    return (time.perf_counter() - started) / calls, answer


def run(title: str, race: Race, rounds: int) -> float:
    """Prints and returns the median lead over the fastest peer. The first round only warms up."""
    peers = dict(race.peers)
    seconds: dict[str, list[float]] = {name: [] for name in ("mlcore", *peers)}
    quality = {}
    for _ in range(1 + rounds):
        for name, contestant in {"mlcore": race.ours, **peers}.items():
            time.sleep(SETTLING_SECONDS if name == "mlcore" else 0)
            elapsed, answer = timed(contestant)
            seconds[name].append(elapsed)
            if race.quality and name not in quality:
                quality[name] = race.quality(answer)
        best = min(seconds[name][0] for name in peers)
        peers = {name: peer for name, peer in peers.items() if seconds[name][0] < HOPELESS * best}
    fastest = min(peers, key=lambda name: median(seconds[name][1:]))
    ours, theirs = seconds["mlcore"][1:], seconds[fastest][1:]
    leads = [peer / mine for mine, peer in zip(ours, theirs)]
    losses = f"  {quality['mlcore']:.7g} against {quality[fastest]:.7g}" if quality else ""
    print(
        f"{title:<46}{1e3 * median(ours):10.3f}{1e3 * median(theirs):11.3f}"
        f"{median(leads):8.2f} ({min(leads):.2f}-{max(leads):.2f})  {fastest}{losses}",
        flush=True,
    )
    return median(leads)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/peers/run classic", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the races that match (all)")
    parser.add_argument(
        "--rows",
        default="0,100,100000,1000000",
        help="sizes, where 0 stands for the four named workloads (%(default)s)",
    )
    parser.add_argument("--columns", type=int, default=20, help="(%(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="timed rounds (%(default)s)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    pin_to_cores()
    warnings.simplefilter("ignore")
    for rows in map(int, options.rows.split(",")):
        title = f"{rows} rows of {options.columns} columns" if rows else "workloads"
        print(f"\n{title:<46}{'mlcore ms':>10}{'peer ms':>11}{'lead':>8} (range)  peer, losses")
        races = everything_at(rows, options.columns) if rows else workloads()
        leads = [
            run(name, make(), options.rounds)
            for name, make in races
            if re.search(options.pattern, name)
        ]
        if leads:
            print(f"geometric mean {geometric_mean(leads):.2f}, least {min(leads):.2f}")


if __name__ == "__main__":
    main()
