# SPDX-License-Identifier: GPL-2.0-only
"""Turn one of the kernel's listings, lines of "name value" pairs, into JSON."""
import json
import re
import sys

# These are text even when they look like numbers.
NAMES = {"allow", "client", "device", "group", "guid", "held", "ibdev", "label", "name", "netdev",
         "nqn", "packet"}


def value(name: str, word: str) -> float | str:
    if name == "rate":
        return float(word.removesuffix("%"))
    if name not in NAMES and re.fullmatch(r"-?[0-9]+", word):
        return int(word)
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), word)


def item(line: str) -> dict[str, float | str]:
    words = line.rstrip("\n").split(" ")
    return {name: value(name, word) for name, word in zip(words[::2], words[1::2])}


if __name__ == "__main__":
    print(json.dumps([item(line) for line in sys.stdin if line != "\n"], indent=2))
