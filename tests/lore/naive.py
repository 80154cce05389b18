"""The slow scan, for the cases that ``mixes`` makes: every key against all the text, each pass."""

import re

FIELDS = {
    "matchPersonaDescription": lambda case: case["persona"].replace("{{user}}", case["user"]),
    "matchCharacterDescription": lambda case: case["card"]["description"],
    "matchScenario": lambda case: case["card"]["scenario"],
}


class NaiveScan:
    def __init__(self, case):
        self.case = case
        self.settings = {key.removeprefix("world_info_"): value for key, value in case["settings"].items()}
        self.entries = sorted(
            case["book"]["entries"].values(), key=lambda e: (-e.get("order", 100), e["uid"])
        )
        self.ends = {"sticky": {}, "cooldown": {}}

    def all_scans(self):
        chat = self.case["chat"]
        points = [number for number, message in enumerate(chat) if message["role"] == "assistant"]
        return [self.scan([m for m in chat[:point] if not m.get("hidden")]) for point in [*points, len(chat)]]

    def scan(self, chat):
        names = (
            {"user": "Tobin: ", "assistant": "Maren: "} if self.settings.get("include_names", True) else {}
        )
        self.lines = [names.get(message["role"], "") + message["text"] for message in reversed(chat)]
        self.expire(len(chat))
        self.depth, self.lore, self.kind = self.settings.get("depth", 2), [], "first"
        self.levels = sorted({int(e.get("delayUntilRecursion", 0)) for e in self.entries} - {0})
        self.level = self.levels.pop(0) if self.levels else 0
        active, failed, passes = [], [], 0
        while self.kind and passes != self.settings.get("max_recursion_steps"):
            passes += 1
            found = [e for e in self.entries if e not in active + failed and self.is_candidate(e)]
            found = self.after_groups(sorted(found, key=lambda e: not self.has("sticky", e)), active)
            failed += [e for e in found if e.get("probability") == 0 and not self.has("sticky", e)]
            new = [e for e in found if e not in failed]
            active += new
            texts = [re.sub(r"^(@@.*\n)+", "", e["content"]) for e in new if not e.get("preventRecursion")]
            self.kind = self.next_pass(bool(texts), len(active))
            self.lore += ["\n".join(texts)] if texts else []
        for entry in active:
            for effect in self.ends.keys() & entry.keys():
                self.ends[effect].setdefault(entry["uid"], len(chat) + entry[effect])
        return sorted(entry["uid"] for entry in active)

    def expire(self, length):
        for entry in self.entries:
            for effect in ("cooldown", "sticky"):
                if self.ends[effect].get(entry["uid"], length + 1) <= length:
                    del self.ends[effect][entry["uid"]]
                    if effect == "sticky" and "cooldown" in entry:
                        self.ends["cooldown"][entry["uid"]] = length + entry["cooldown"]

    def has(self, effect, entry):
        return entry["uid"] in self.ends[effect]

    def next_pass(self, has_new_text, count):
        if self.settings.get("recursive", True) and (has_new_text or (self.kind == "deeper" and self.lore)):
            return "recursion"
        deepest = min(len(self.lines), self.settings.get("min_activations_depth_max", 1000))
        if count < self.settings.get("min_activations", 0) and self.depth <= deepest:
            self.depth += 1
            return "deeper"
        if self.levels:
            self.level = self.levels.pop(0)
            return "recursion"
        return None

    def is_candidate(self, entry):
        content, recursing = entry["content"], self.kind == "recursion"
        if entry.get("disable") or entry.get("triggers") == ["continue"] or content.startswith("@@dont"):
            return False
        if len(self.lines) < entry.get("delay", 0):
            return False
        if self.has("sticky", entry):
            return True
        if self.has("cooldown", entry) or entry.get("delayUntilRecursion", 0) > self.level * recursing:
            return False
        if recursing and entry.get("excludeRecursion") and self.settings.get("recursive", True):
            return False
        if entry.get("constant") or content.startswith(("@@activate", "@@depth")):
            return True
        primary, secondary = (
            [bool(key) and self.matches(key.replace("{{char}}", "Maren").strip(), entry) for key in keys]
            for keys in (entry["key"], entry.get("keysecondary", []))
        )
        logics = [any(secondary), not all(secondary), not any(secondary), all(secondary)]
        ignored = not secondary or not entry.get("selective", True)
        return any(primary) and (ignored or logics[entry.get("selectiveLogic", 0)])

    def matches(self, key, entry):
        depth = entry.get("scanDepth", self.depth)
        pieces = self.lines[:depth] or [""]
        pieces += [read(self.case) for flag, read in FIELDS.items() if entry.get(flag)]
        pieces += [] if self.kind == "deeper" else self.lore
        text = "\x01" + "\n\x01".join(pieces) if depth else ""
        if key.startswith("/"):
            _, pattern, flags = key.replace("[^]", r"[\s\S]").split("/")
            return bool(re.search(pattern, text, re.ASCII | (re.IGNORECASE if flags else 0)))
        if not entry.get("caseSensitive", self.settings.get("case_sensitive")):
            key, text = key.lower(), text.lower()
        if entry.get("matchWholeWords", self.settings.get("match_whole_words", True)) and " " not in key:
            return bool(re.search(rf"(?<!\w){re.escape(key)}(?!\w)", text, re.ASCII))
        return key in text

    def after_groups(self, found, active):
        groups, losers = {}, []
        for entry in found:
            for name in filter(None, entry.get("group", "").split(", ")):
                groups.setdefault(name, []).append(entry)
        for name, members in groups.items():
            if any(self.has("sticky", e) for e in members):
                losers += [e for e in members if not self.has("sticky", e) or self.has("cooldown", e)]
                continue
            best, default = max(map(self.score, members)), self.settings.get("use_group_scoring")
            left = [e for e in members if self.score(e) == best or not e.get("useGroupScoring", default)]
            winner = None if any(e.get("group") == name for e in active) else left[0]
            losers += [e for e in members if e is not winner]
        once = [e for e in found if e not in losers]
        second_losses = len(losers) - (len(found) - len(once))
        return once[: max(0, len(once) - second_losses)]

    def score(self, entry):
        primary = sum(self.matches(key, entry) for key in entry["key"])
        secondary = [self.matches(key, entry) for key in entry.get("keysecondary", [])]
        logic = entry.get("selectiveLogic", 0)
        return primary + (sum(secondary) if logic == 0 or (logic == 3 and all(secondary)) else 0)
