"""What a channel's names mean: the marker without its metal or dye, and whether it is an antibody at all."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

ELEMENTS = (
    "Y|Ru|Rh|Pd|Ag|Cd|In|Sn|Sb|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Pm|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Hf|Ta|Os|Ir|Pt|Au|Pb|Bi"
)
MASS = r"(?:89|9\d|1\d\d|20\d)"
ISOTOPE = rf"(?:{MASS}(?:{ELEMENTS})|(?:{ELEMENTS}){MASS})"  # case matters: Cd114 is cadmium, CD114 a marker
METAL = re.compile(rf"(?<![A-Za-z0-9])\(?({ISOTOPE})\)?(?:D[id])?(?![A-Za-z0-9])|\(({ISOTOPE}|\d+:\d+)\)D[id]$")
DYES = (
    r"FITC|PE|APC|PerCP|ECD|PC[357](?:\.5)?|Cy ?[357](?:[.-]?5)?|H7|CF\d{3}|Fire ?\d*|Dazzle ?\d*|Texas ?Red|TR"
    r"|(?:BV|BUV|BB|SB|RB|RY|AF|Ax|V|R|PB|KO|eF|eFluor|Qdot|Vio|Violet|Super ?Bright|Spark ?[a-z]+"
    r"|Alexa(?: ?Fluor™?)?) ?\d{3}"
    r"|Pac(?:ific)? ?(?:Blue?|Orange)|AmCyan|Krome ?Orange|KrO|Vio(?:Blue|Green)"
)
DYE = re.compile(rf"(?<![A-Za-z0-9])(?:{DYES})(?:-[AHW])?(?![A-Za-z0-9])", re.IGNORECASE)
DETECTOR = re.compile(r"(fl ?\d+|[bvry]l?\d+|uv\d+|yg\d+)([ -](a|h|w|height|area|log|lin|int|red))*", re.IGNORECASE)


class Role(Enum):
    ANTIBODY = "antibody"
    UNNAMED = "unnamed"  # a metal or detector with no marker name
    TECHNICAL = "technical"  # measured on the cell, but not to be clustered
    METADATA = "metadata"  # not a measurement of the cell


METADATA = re.compile(
    r"(computed)?time.*|hdr(t|ce|se|v)|(event|cell)s?(length|count|number|num|id|index)?|center|offset|residual"
    r"|(pulse)?width|amplitude|doublet|(file|sample|batch|patient|donor|subject)(id|number|num|name|index)?|id|index"
    r"|unnamed\d+|.*bead(dist)(ance)?|.*(separation|mahalanobis)dist|condition|celltype|population|labels?|gate|node"
    r"|.*(tsne|optsne|umap|trimap|pacmap|phate|flowsom|phenograph|leiden|louvain|embedsom).*|(pc|pca|dc)\d+"
    r"|orig(inal)?(id|row.*)|row(number|id)?|.*fileindex|goodcells|flowai|removefrom.*|saturated|platelocation.*"
    r"|(meta|spade)?cluster(s|id)?\d*|(local)?density"
)
TECHNICAL = re.compile(
    r"\b([bvr]?[fs]sc?\d?|bsc|scatter|lightloss|af [ahw]$|autofluorescence|dna\d*(?! pk)|intercalator|iridium"
    r"|(eq)?beads?\d*|eq\d*|m?bc\d*|barcode\d*|\d*bckg\w*|\d*arar\w*|background|empty|blank|unused"
    r"|live(dead\w*)?|dead|l d|ld(aqua|nir|blue)?|viab\w*|viadye|helix|cisplatin|cispt|zombie\w*|7 ?aad|dapi"
    r"|pi(?! \d)|hoe[cs]+h?s?t\w*|ghost|fv[sd]\d*|aqua|propidium|sytox|draq\d)\b"
)
# Barcodes, contaminants, beads, intercalators and cisplatin, unless the channel names an antibody.
SERVICE_METALS = re.compile(r"Pd|Rh|Sn|I(?!n)|Xe|Cs|Ba|Ce|Ir|Pt|Pb|Os")


@dataclass(frozen=True)
class Column:
    channel: str
    marker: str  # as the file or the panel gives it
    name: str  # the bare marker, or else the channel; unique in its sample
    role: Role
    named: bool


def simple(name: str) -> str:
    """Names that differ only in letter case, spaces and punctuation are the same name."""
    return re.sub(r"[^\w+]|_", "", unicodedata.normalize("NFKC", name).casefold()) + "-" * name.rstrip().endswith("-")


def has_metal(name: str) -> bool:
    return bool(METAL.search(name))


def describe_columns(channels: Sequence[str], markers: Sequence[str]) -> list[Column]:
    # Mouse markers are written like cadmium (Cd103), so metals are stripped only where other metals occur.
    metals = any(found and not found[0].startswith("Cd") for found in map(METAL.search, [*channels, *markers]))
    columns = [_describe(channel, marker, metals) for channel, marker in zip(channels, markers, strict=True)]
    columns = _mark_spare_pulses(columns)
    uses = Counter(simple(column.name) for column in columns)
    seen = Counter[str]()
    described = []
    for column in columns:
        name = column.name
        if uses[simple(name)] > 1 and name != column.channel:
            name = f"{name} [{column.channel}]"
        seen[simple(name)] += 1
        if seen[simple(name)] > 1:
            name = f"{name} [{seen[simple(name)]}]"
        described.append(replace(column, name=name))
    return described


def _mark_spare_pulses(columns: list[Column]) -> list[Column]:
    """Where an instrument records areas, the heights and widths of the same pulses are technical."""
    areas = {column.channel[:-2]: column for column in columns if column.channel.endswith("-A")}
    if len(areas) < sum(column.channel.endswith("-H") for column in columns):
        return columns  # an analogue instrument, whose signal is the height
    marked = []
    for column in columns:
        area = areas.get(column.channel[:-2])
        ending = column.channel[-2:]
        if area and ending in ("-H", "-W") and column.role != Role.METADATA:
            name = column.name + ending * (column.name == area.name)
            column = replace(column, marker=column.marker and name, name=name, role=Role.TECHNICAL)
        marked.append(column)
    return marked


def _describe(channel: str, marker: str, metals: bool) -> Column:
    bare = _bare(marker, metals) or _bare(channel, metals)
    name = bare or channel
    words = " ".join(re.findall(r"[^\W_]+", name.lower()))
    if not has_metal(channel) and (METADATA.fullmatch(simple(name)) or METADATA.fullmatch(simple(channel))):
        role = Role.METADATA
    elif TECHNICAL.search(words) or re.match(r"(?i)[fs]sc?\b", channel):
        role = Role.TECHNICAL
        name = channel if words in ("empty", "blank", "unused") else name
    elif bare or (not metals and marker and simple(marker) != simple(channel) and not DETECTOR.fullmatch(marker)):
        role = Role.ANTIBODY
    else:
        role = Role.TECHNICAL if metals and SERVICE_METALS.search(channel) else Role.UNNAMED
    return Column(channel, marker, name, role, bool(bare))


def _bare(name: str, metals: bool) -> str:
    """The name without its metal or dye, or "" if that leaves nothing."""
    name = re.sub(r"^(FJ)?Comp-", "", name.strip())
    stripped = (METAL if metals else DYE).sub("", name)
    if stripped != name:
        stripped = re.sub(r"\(\W*\)", "", stripped).strip(" _-/:.")
    stripped = stripped.strip()
    return "" if (stripped.isdecimal() if metals else DETECTOR.fullmatch(stripped)) else stripped
