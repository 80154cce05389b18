"""Fits the weights by which quotes are picked: python -m benchmarks.salience [STORY TO LEAVE OUT]"""

import json
import sys
from collections import Counter
from pathlib import Path

from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from punchcard._memory.rules.cues import cues_in
from punchcard._memory.rules.salience import WEIGHTS_FILE, features
from punchcard._memory.rules.text import split_sentences
from punchcard._memory.rules.voices import read_message

from .story import Story

HERE = Path(__file__).parent
TUNING = ("bakery", "barge", "caravan", "cinema")
# A lasting sentence of a story is rare, and worth several of those that were written as examples.
OF_A_STORY = 3
SMALLEST = 0.25


def examples(without):
    """Sentences, whether they last, their weight, and the file that they are from."""
    for file in sorted(HERE.glob("sentences/*.tsv")):
        for line in file.read_text(encoding="utf-8").splitlines():
            label, text = line.split("\t")
            if sentences := split_sentences(text):
                yield sentences, label == "2", 0.5 if label == "1" else 1, file.stem
    for name in TUNING:
        if name != without:
            yield from of_story(Story(HERE / "stories" / f"{name}.txt"))


def of_story(story):
    """What stands beside a planted thing, or has a note, may or may not last, and is left out."""
    pieces = {mark.turn: mark.piece for mark in (*story.things.values(), *story.stale.values())}
    for number, turn in enumerate(story.turns, 1):
        sentences = read_message(turn.text, "", number)
        if number in pieces:
            holders = [each for each in sentences if pieces[number].strip(".,。") in each.text]
            yield from (([each], True, OF_A_STORY, None) for each in holders)
        elif not turn.notes and number - 1 not in pieces:
            for start in range(len(sentences)):
                yield sentences[start : start + 1 + (start + number) % 2], False, 1, None


def row(sentences, source):
    wording, scale, others = features(sentences, {kind for each in sentences for kind in cues_in(each)})
    if source:
        # In the examples, the lasting sentences are commoner and longer than in a story.
        others |= {f"{source}{name}": others.pop(name) for name in ("#always", "#length")}
    return dict.fromkeys(wording, scale) | others


def main(without=None):
    sentences, labels, weights, sources = zip(*examples(without), strict=True)
    rows = list(map(row, sentences, sources))
    counts = Counter(name for each in rows for name in each)
    vectors = DictVectorizer()
    matrix = vectors.fit_transform(
        {name: value for name, value in each.items() if counts[name] > 1} for each in rows
    )
    model = LogisticRegression(C=4, fit_intercept=False, max_iter=1000).fit(matrix, labels, weights)
    kept = {
        name: round(weight, 2)
        for name, weight in zip(vectors.feature_names_, model.coef_[0].tolist(), strict=True)
        if name.startswith("#") or (abs(weight) >= SMALLEST and "#" not in name)
    }
    WEIGHTS_FILE.write_text(json.dumps(kept, ensure_ascii=False, indent=0) + "\n", encoding="utf-8")
    print(f"{len(kept):,} weights, from {len(rows):,} examples")


if __name__ == "__main__":
    main(*sys.argv[1:])
