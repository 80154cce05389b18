"""Short programs for the faults that the simulator has found, under what is now promised."""


def _program(*steps, cards=("ann", "bo"), preset="wide", **story):
    opening = {"do": "story", "cards": cards, "preset": preset, "pick": 0, **story}
    return [opening, *({"do": do, "n": n, **step} for n, (do, step) in enumerate(steps, 10))]


_SAY = ("say", {"speaker": "Kai"})
_NOTE = ("say", {"speaker": "Ann", "note": "global"})

FOUND = {
    "a patched entry stays secret when its book is gone and the patch is taken again": _program(
        _SAY,
        ("patch", {"what": "whole"}),
        ("configure", {"what": "lorebooks", "everywhere": True}),
        ("edit", {"pick": 0, "how": "keep_updates"}),
        books=["plain"],
    ),
    "a secret written into an entry stays one when the turn that hid the entry is deleted": _program(
        _NOTE,
        _SAY,
        ("update", {"pick": 0, "what": "access", "access": "Ann"}),
        _SAY,
        ("update", {"pick": 0, "what": "content"}),
        ("delete", {"pick": 1}),
    ),
    "a corrected entry does not print the names of its old text": _program(
        ("remember", {}), ("consolidate", {}), ("update", {"pick": 0, "what": "content"})
    ),
    "an edit of its reply does not bring back an erased note": _program(
        _NOTE, ("erase_entry", {"pick": 0}), *[("edit", {"pick": 0, "how": "keep_updates"})] * 2
    ),
    "erasing a whisper takes it out of a secret variable": _program(
        ("say", {"speaker": "Kai", "access": "Ann"}),
        ("answer", {"actor": "Ann"}),
        ("erase", {"pick": 1}),
        cards=("ann_listens", "bo"),
    ),
    "the access log drops a deleted message that came before a whisper": _program(
        ("event", {}),
        _SAY,
        ("say", {"speaker": "Kai", "access": "Ann"}),
        ("answer", {"actor": "Bo"}),
        ("delete", {"pick": 2}),
        preset="recalling",
    ),
    "an entry's old names do not return when an earlier correction is deleted": _program(
        ("say", {"speaker": "Ann", "note": "replaces"}),
        _SAY,
        ("consolidate", {}),
        ("update", {"pick": 0, "what": "content"}),
        _SAY,
        ("update", {"pick": 0, "what": "content"}),
        ("delete", {"pick": 1}),
    ),
    "names that were found in a deleted correction go with it": _program(
        ("remember", {}),
        _SAY,
        ("update", {"pick": 0, "what": "content"}),
        _SAY,
        ("update", {"pick": 0, "what": "importance"}),
        ("consolidate", {}),
        ("delete", {"pick": 1}),
    ),
    "a note that was corrected everywhere loses a later correction whose turn is deleted": _program(
        _NOTE,
        ("update", {"pick": 0, "what": "content", "everywhere": True}),
        _SAY,
        ("update", {"pick": 0, "what": "importance"}),
        _SAY,
        ("checkout", {"pick": 1}),
        ("update", {"pick": 0, "what": "content"}),
        ("checkout", {"pick": 0}),
        ("delete", {"pick": 1}),
    ),
    "erasing a reply takes what consolidation made of its note for everywhere": _program(
        _NOTE,
        ("update", {"pick": 0, "what": "importance", "everywhere": True}),
        ("delete", {"pick": 0}),
        ("consolidate", {}),
        ("erase", {"pick": 0}),
    ),
    "the names of a text that a delete brought back go when it is corrected": _program(
        ("remember", {}),
        _SAY,
        ("update", {"pick": 0, "what": "content"}),
        _SAY,
        ("checkout", {"pick": 1}),
        ("consolidate", {}),
        ("checkout", {"pick": 0}),
        _SAY,
        ("update", {"pick": 0, "what": "importance"}),
        ("consolidate", {}),
        ("delete", {"pick": 1}),
        ("update", {"pick": 0, "what": "content"}),
    ),
    "an exported chat has the state from after a tool's result": _program(
        ("apply", {"op": "trust", "name": "Bo"}),
        ("tool", {"speaker": "Bo"}),
        ("apply", {"op": "trust", "name": "Bo"}),
        ("chat", {}),
        books=["plain"],
    ),
    "a chapter loses a correction whose turn is deleted": _program(
        *[_SAY, ("consolidate", {})] * 3,
        _SAY,
        ("say", {"speaker": "Kai", "hidden": True}),
        ("correct", {"pick": 0, "what": "content", "tag": "scene"}),
        _SAY,
        ("consolidate", {}),
        ("delete", {"pick": 1}),
        preset="recalling",
    ),
}
