"""The state layer: the tree, its rules, patches, and the updates in replies. Pure, with no I/O."""

from .initvar import initial_state, is_initvar
from .nodes import LorePatches, Node, entity_node, lore_patches, patched_note, plain_node, state_node
from .oplog import replay, replay_all
from .ops import apply_ops
from .patches import apply_patch
from .paths import parse_path
from .recasting import recast
from .replies import apply_reply
from .scanner import display_text
from .story import NO_PATCHES, Change, Outcome, Rejection, Scope, StoryData

__all__ = [
    "NO_PATCHES",
    "Change",
    "LorePatches",
    "Node",
    "Outcome",
    "Rejection",
    "Scope",
    "StoryData",
    "apply_ops",
    "apply_patch",
    "apply_reply",
    "display_text",
    "entity_node",
    "initial_state",
    "is_initvar",
    "lore_patches",
    "parse_path",
    "patched_note",
    "plain_node",
    "recast",
    "replay",
    "replay_all",
    "state_node",
]
