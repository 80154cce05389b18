"""Random books and chats that use every feature whose outcome is not left to chance.

``python -m tests.lore.mixes FIRST LAST`` prints the cases of those seeds, ready to be recorded.
"""

import json
import sys
from random import Random

WORDS = [
    "otter",
    "Heron",
    "mill",
    "old mill",
    "café",
    "灯塔",
    "weir",
    "ferry",
    "Rose",
    "король",
    "c++",
    "oak",
]
NEAR_MISSES = ["otters", "HERON", "bold miller", "caf", "去灯塔了", "_weir", "rose", "королька", "cloak"]
ODD_KEYS = [
    "/ott?er/",
    "/\\bheron\\b/i",
    "/^\\x01Tobin:/",
    "/weir[^]*oak/",
    "/oak\\.$/",
    "{{char}}",
    "",
    " oak ",
]
SOURCES = ["matchScenario", "matchCharacterDescription", "matchPersonaDescription"]
DECORATORS = ["@@activate\n", "@@dont_activate\n", "@@depth 2\n@@@activate\n", "@@@activate\n"]
SETTINGS = {
    "depth": [0, 1, 1, 3, 4],
    "include_names": [False],
    "recursive": [False],
    "match_whole_words": [False],
    "case_sensitive": [True],
    "use_group_scoring": [True],
    "min_activations": [2, 4, 9],
    "min_activations_depth_max": [2, 4],
    "max_recursion_steps": [1, 2, 3, 4],
}
# A field, how often an entry has it, and its values.
OPTIONS = [
    ("order", 0.5, [10, 50, 150]),
    ("position", 0.5, [1, 2, 3, 4, 4, 5, 6, 7]),
    ("depth", 0.5, [0, 2]),
    ("role", 0.4, [1, 2]),
    ("outletName", 0.5, ["sky", "sea"]),
    ("constant", 0.1, [True]),
    ("disable", 0.06, [True]),
    ("selective", 0.1, [False]),
    ("selectiveLogic", 0.7, [1, 2, 3]),
    ("scanDepth", 0.2, [0, 1, 3, 6]),
    ("caseSensitive", 0.2, [True, False]),
    ("matchWholeWords", 0.2, [True, False]),
    ("excludeRecursion", 0.15, [True]),
    ("preventRecursion", 0.15, [True]),
    ("delayUntilRecursion", 0.15, [True, 1, 2, 3]),
    ("probability", 0.06, [0]),
    ("useGroupScoring", 0.15, [True, False]),
    ("sticky", 0.25, [2, 3, 5]),
    ("cooldown", 0.25, [2, 3, 5]),
    ("delay", 0.1, [2, 5]),
    ("triggers", 0.06, [["normal"], ["continue"]]),
    *((source, 0.08, [True]) for source in SOURCES),
]


def mix(rng: Random):
    return {
        "settings": {
            f"world_info_{name}": rng.choice(values)
            for name, values in SETTINGS.items()
            if rng.random() < 0.3
        },
        "char": "Maren",
        "user": "Tobin",
        "persona": f"{{{{user}}}} likes the {rng.choice(WORDS)}.",
        "card": {"description": prose(rng, 1), "scenario": prose(rng, 2)},
        "book": {"entries": {str(uid): entry(rng, uid) for uid in range(rng.randint(4, 12))}},
        "chat": [
            {"role": "assistant" if number % 2 else "user", "text": prose(rng, rng.randint(0, 3))}
            | ({"hidden": True} if number % 2 == 0 and rng.random() < 0.1 else {})
            for number in range(rng.choice([3, 5, 7, 9]))
        ],
    }


def entry(rng, uid):
    decorator = rng.choice(DECORATORS) if rng.random() < 0.08 else ""
    made = {"uid": uid, "key": keys(rng), "content": f"{decorator}{uid}: {prose(rng, rng.randint(0, 2))}"}
    if rng.random() < 0.3:
        made["keysecondary"] = keys(rng)
    if rng.random() < 0.3:
        made |= {"group": rng.choice(["red", "red", "blue", "red, blue"]), "groupOverride": True}
    return made | {name: rng.choice(values) for name, share, values in OPTIONS if rng.random() < share}


def keys(rng):
    return [rng.choice(ODD_KEYS if rng.random() < 0.15 else WORDS) for _ in range(rng.randint(1, 3))]


def prose(rng, mentions):
    return "See " + " and ".join(rng.choice(WORDS + WORDS + NEAR_MISSES) for _ in range(mentions)) + "."


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]), int(sys.argv[2]) + 1)
    print(json.dumps([{"id": f"random-{seed}", **mix(Random(seed))} for seed in seeds]))
