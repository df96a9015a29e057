"""Rates of right, missed and false matches on gated samples, and how many of them are marked as doubtful.

    python benchmarks/refusal_rule.py FOLDER [RANGE_SHARE,SD ...] [--seed N]

Every ordered pair of samples of a study is matched whole, with random populations removed from each side, and
with one population split in two. A study of one sample is cut in half. Each pair is then matched again with drift
added: one marker of the second sample is moved by a quarter of the widest marker's range.
"""

import argparse
from collections import Counter
from itertools import permutations

import numpy as np

import gpucyto as gc

from gated_data import load_gated

TRIALS = 12
DRIFT_SHARE = 0.25  # about 1.5 arcsinh units in mass cytometry, as between real centres


def cases(samples, rng):
    if len(samples) == 1:
        [(events, populations)] = samples
        samples = [(events[half::2], populations[half::2]) for half in (0, 1)]
    for (a, names_a), (b, names_b) in permutations(samples, 2):
        names = np.unique(names_a)
        yield (a, names_a), (b, names_b.astype(str))
        for _ in range(TRIALS):
            in_a, in_b = (
                np.isin(own, rng.choice(names, rng.integers(1, len(names) + 1), False)) for own in (names_a, names_b)
            )
            yield (a[in_a], names_a[in_a]), (b[in_b], names_b[in_b].astype(str))
        for name in rng.choice(names, 2, False):
            members = names_b == name
            widest = b[:, b[members].var(axis=0).argmax()]
            bright = members & (widest > np.median(widest[members]))
            yield (a, names_a), (b, np.where(bright, f"{name}/bright", names_b.astype(str)))


def with_drift(pairs, samples, rng):
    ranges = [np.ptp(np.quantile(events, [0.01, 0.99], axis=0), axis=0).max() for events, _ in samples]
    size = DRIFT_SHARE * np.median(ranges)
    for a, (events, names) in pairs:
        moved = events.copy()
        moved[:, rng.integers(moved.shape[1])] += rng.choice([-size, size])
        yield a, (moved, names)


def tally(a, b, **rule):
    """A population of b is right if matched with its namesake, and false if it is matched though it has none."""
    matches = {label: match for match in gc.match_clusters(*a, *b, **rule).matches for label in match.b}
    in_a = set(map(str, np.unique(a[1])))
    counts = Counter()
    for label in np.unique(b[1]):
        name = label.split("/")[0]
        counts["present" if name in in_a else "absent"] += 1
        if match := matches.get(label):
            if name in map(str, match.a):
                outcome = "right"
            elif name in in_a:
                outcome = "wrong"
            else:
                outcome = "false"
            counts[outcome] += 1
            counts[f"doubtful {outcome}"] += match.doubtful
    return counts


def rates(n):
    missed = n["present"] - n["right"] - n["wrong"]
    return [
        n["present"],
        *(f"{count / n['present']:.1%}" for count in (n["right"], missed, n["wrong"])),
        n["absent"],
        f"{n['false'] / n['absent']:.1%}",
        f"{n['doubtful right'] / n['right']:.0%}",
        f"{n['doubtful false']} of {n['false']}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("limits", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rules = {"paper": {"preset": "paper"}, "default": {}}
    for text in arguments.limits:
        rules[text] = dict(zip(("max_range_share", "max_sd"), map(float, text.split(",")), strict=True))

    print(
        "| Study | Pairs | Rule | Present | Right | Missed | Wrong partner | Absent | Falsely matched "
        "| Doubtful, of right | Doubtful, of false |"
    )
    print("|---" * 3 + "|--:" * 8 + "|")
    for study, tables in load_gated(arguments.folder).items():
        rng = np.random.default_rng(arguments.seed)
        samples = list(tables.values())
        measured = list(cases(samples, rng))
        for kind, pairs in {"as measured": measured, "drifted": list(with_drift(measured, samples, rng))}.items():
            for name, rule in rules.items():
                counts = sum((tally(a, b, **rule) for a, b in pairs), Counter())
                print("|", " | ".join(map(str, [study, kind, name, *rates(counts)])), "|", flush=True)


if __name__ == "__main__":
    main()
