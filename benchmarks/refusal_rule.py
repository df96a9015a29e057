"""Rates of right, missed and false matches on gated samples, for several refusal rules.

    python benchmarks/refusal_rule.py FOLDER [RANGE_SHARE,SD ...]

Every ordered pair of samples of a study is matched whole, with random populations removed from each side, and
with one population split in two. A study of one sample is cut in half.
"""

import sys
from collections import Counter
from itertools import permutations

import numpy as np

import gpucyto as gc

from gated_data import load_gated

TRIALS = 12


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


def tally(a, b, **rule):
    """A population of b is right if matched with its namesake, and false if matched without it."""
    counts, partners = Counter(), {}
    for match in gc.match_clusters(*a, *b, **rule).matches:
        partners |= dict.fromkeys(match.b, frozenset(map(str, match.a)))
    in_a = set(map(str, np.unique(a[1])))
    for label in np.unique(b[1]):
        name = label.split("/")[0]
        counts["present" if name in in_a else "absent"] += 1
        if label in partners:
            counts["right" if name in partners[label] else "wrong" if name in in_a else "false"] += 1
    return counts


def main(folder, *limits):
    rules = {"paper": {"preset": "paper"}, "default": {}}
    for text in limits:
        rules[text] = dict(zip(("max_range_share", "max_sd"), map(float, text.split(",")), strict=True))
    print("| Study | Rule | Present | Right | Missed | Wrong partner | Absent | Falsely matched |\n" + "|---" * 8 + "|")
    for study, samples in load_gated(folder).items():
        pairs = list(cases(list(samples.values()), np.random.default_rng(0)))
        for name, rule in rules.items():
            n = sum((tally(a, b, **rule) for a, b in pairs), Counter())
            rates = [count / n["present"] for count in (n["right"], n["present"] - n["right"] - n["wrong"], n["wrong"])]
            cells = [
                study,
                name,
                n["present"],
                *(f"{rate:.1%}" for rate in rates),
                n["absent"],
                f"{n['false'] / n['absent']:.1%}",
            ]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
