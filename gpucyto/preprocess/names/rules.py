"""The table of names that are not antibodies. A name that no row knows is taken for one.

A row's pattern must match all of a name's words, in lower case and joined by single spaces, so "Event_length" is
"event length". `.*` lets it match among other words. The first row that matches decides.
"""

import re
from enum import Enum
from typing import NamedTuple


class Role(Enum):
    ANTIBODY = "antibody"
    UNNAMED = "unnamed"  # a metal or detector with no marker name
    TECHNICAL = "technical"  # measured on the cell, so it gets statistics, but not to be clustered
    METADATA = "metadata"  # not a measurement of the cell


class NameRule(NamedTuple):
    reason: str
    role: Role
    pattern: str
    by_channel: bool = False  # whether the channel's name decides too, whatever marker is written on it
    is_everyday_word: bool = False  # so that, written on a detector, it is the name of a stain


def among(words: str) -> str:
    return rf"(.* )?({words})( .*)?"


RULES = (
    NameRule(
        "a clock or counter",
        Role.METADATA,
        r"(computed |acquisition )?time ?(stamp)?( .*)?|t ?[lm]sw|hdr ?(t|ce|se|v)|clock.*|delta ?time",
        by_channel=True,
    ),
    NameRule(
        "a status word or sort flag",
        Role.METADATA,
        r"(event )?(info|status|flags?|label)|saturated|errors?|trigger.*|sort(ed|ing)?( .*)?|drop ?(phase|id).*"
        r"|(roi|classifier|lut) (bits|decision).*|waveform ?present|phase ?offset|merged|protocol|img ?flags?",
    ),
    NameRule(
        "the shape of the event's pulse",
        Role.METADATA,
        r"(event|cell) ?length|center|offset|residual|(pulse |spectral ?event ?)?width\d*|amplitude|doublet|tof",
    ),
    NameRule(
        "a feature of the cell's image",
        Role.METADATA,
        r"(size|(max|total) intensity|correlation|delta com|center of mass) .*|area( m.*)?|size"
        r"|.*(eccentricity|diffusivity|(radial|long axis|short axis) moment|aspect ratio|gradient rms).*"
        r"|perimeter|circularity|solidity|extent|orientation|diameter|(major|minor) ?axis.*|(cell|nucleus) (area|size)"
        r"|axis (major|minor) length|(width|height) px|.* m\d\d( .*)?|(bkgd|raw (max|min)|saturation count) .*"
        r"|(.* )?(area ?shape|neighbou?rs|texture|granularity|radial ?distribution|mass ?displacement|zernike) .*"
        r"|(cells?|nucle(i|us)|cytoplasm) (perimeter|circularity|solidity|(max|min) (caliper|diameter)|correlation).*",
    ),
    NameRule(
        "a number of the event, file or sample",
        Role.METADATA,
        r"(event|cell|object|row|file|sample|batch|patient|donor|subject|image|roi|well|tube|plate|run|orig(inal)?)s?"
        r" ?(count|number|num|no|nr|id|name|index)?|id|index|unnamed \d+|.*file ?index|orig(inal)? ?row.*"
        r"|(number|parent|children|metadata|group) .*",
        is_everyday_word=True,
    ),
    NameRule(
        "a coordinate",
        Role.METADATA,
        r"((pos|position|location|centroid|cell|center|tray|plate|spatial) ?)?[xyz]"
        r"|[xyz] ?(pos|position|centroid|coord\w*|um)|centroid.*|(.* )?location .*|plate ?location.*|col(umn)?",
    ),
    NameRule(
        "a result of an earlier analysis",
        Role.METADATA,
        r".*(sne|umap|trimap|pacmap|isomap|phate|flowsom|phenograph|leiden|louvain|embed|pseudotime).*"
        r"|(pc|pca|dc|mds|dim(ension)?|component|latent) ?\d+"
        r"|(meta|spade)? ?cluster ?(s|id)? ?\d*|spade.*"
        r"|node|(local )?density|good ?cells|flow ?ai|peaco ?qc|remove ?from.*"
        r"|.*(bead|separation|mahalanobis) ?dist(ance)?",
    ),
    NameRule(
        "a label",
        Role.METADATA,
        r"condition|treatment|group|class|cell ?type|population|labels?|gate|region",
        is_everyday_word=True,
    ),
    NameRule(
        "scatter",
        Role.TECHNICAL,
        among(
            r"(\d{3}|[bvr]|uv|yg|violet)?[fs]sc\d*b?[ahw]?"
            r"|[fs]sc?(lin|log|int|area|height|width)|[fs]s\d*|bsc|scatter|light ?loss|extinction"
        ),
        by_channel=True,
    ),
    NameRule("autofluorescence", Role.TECHNICAL, r"af ?(color )?\d?( [ahw])?|" + among(r"auto ?fluor\w*")),
    NameRule(
        "a DNA stain",
        Role.TECHNICAL,
        among(r"dna\d*(?! ?pk)|intercalator|iridium|ir ?19[13](d[id])?|19[13] ?ir|hoe[cs]+h?s?t\w*|draq ?5"),
    ),
    NameRule(
        "a viability stain",
        Role.TECHNICAL,
        among(
            r"live(dead\w*)?|dead|l d|ld(aqua|nir|blue)?|viab\w*|viobility|viadye|viakrome|helix|cisplatin|cispt"
            r"|zombie\w*|7 ?aad|dapi|pi(?! \d)|propidium|ghost|fv[sd]\d*|aqua|sytox|draq ?7|to ?pro ?3"
        ),
    ),
    NameRule("beads", Role.TECHNICAL, among(r"(eq)?beads?\d*|eq\d*")),
    NameRule("a barcode", Role.TECHNICAL, among(r"m?bc\d*|barcod(e|ing)\d*")),
    NameRule("an empty channel", Role.TECHNICAL, among(r"\d*bckg\w*|\d*arar\w*|background|empty|blank|unused|environ")),
)
_COMPILED = [(re.compile(rule.pattern), rule) for rule in RULES]


def rule_for(name: str, *, by_channel: bool = False) -> NameRule | None:
    """The first row that knows a name. With `by_channel`, only rows that a channel's name can decide."""
    spellings = {words_of(name), words_of(name, by_case=True)}
    for pattern, rule in _COMPILED:
        if (rule.by_channel or not by_channel) and any(map(pattern.fullmatch, spellings)):
            return rule
    return None


def words_of(name: str, *, by_case: bool = False) -> str:
    """In lower case, and joined by single spaces. With `by_case`, "MeanIntensity" is two."""
    if by_case:
        name = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})", " ", name[:200])
    words = " ".join(re.findall(r"[^\W_]+", name[:200].lower()))
    return re.sub(r"^x(?=\d)", "", words)  # R puts an X before a name that starts with a digit
