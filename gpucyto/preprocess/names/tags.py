"""Taking a marker's name apart from what is written around it: its metal, dye, detector and pulse.

Most tags are plain wherever they stand, such as "142Nd" or "PE-Cy7". Two kinds are not. A last "-A" is the pulse's
area in "CD3-A" but part of the name in "HLA-A", and a last number is the metal's mass in "GFAP-170" but not in
"ZAP-70". Those are taken for tags only where the rest of the file shows that it writes names so.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self


def _word(pattern: str, flags: int = re.IGNORECASE) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Za-z0-9])(?:{pattern})(?![A-Za-z0-9])", flags)


ELEMENTS = (
    "As|Se|Br|Kr|Rb|Sr|Zr|Nb|Mo|Ru|Rh|Pd|Ag|Cd|In|Sn|Sb|Te|Xe|Cs|Ba|La|Ce|Pr|Nd|Pm|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu"
    "|Hf|Ta|Re|Os|Ir|Pt|Au|Hg|Tl|Pb|Bi"
)
MASS = r"(?:7[5-9]|[89]\d|1\d\d|20\d)"  # what a mass cytometer can measure
# Case matters, since Cd114 is cadmium and CD114 a marker, unless the channel's own ending follows. R puts an X first.
# Y204 and the like are sites of phosphorylation, so an element of one letter counts only with its own masses.
MASS_AND_ELEMENT = rf"{MASS}(?:{ELEMENTS})|(?:{ELEMENTS}){MASS}|89Y|Y89|127I|I127|18\dW|W18\d"
ISOTOPE = _word(rf"\(?X?(?:{MASS_AND_ELEMENT})\)?(?:D[id])?|(?i:[a-z]{{1,2}}{MASS}D[id])", 0)
METAL = re.compile(rf"{ISOTOPE.pattern}|\((?:{MASS_AND_ELEMENT}|\d+:\d+)\)D[id]$")

WAVELENGTH = r"[ ._-]?[3-8]\d\d"
DYES = (
    r"FITC|(?:R-)?(?:PE|Phycoerythrin)|APC|Allophycocyanin|PerCP|ECD|TRITC|PC[357](?:\.?5)?|H7|TR",
    r"Cy[™®]? ?[357](?:[._-]?5)?|Texas[ ._]?Red|TxRed|AmCyan|Y(?:585|610|675|710|763)",
    r"(?:Fire|Dazzle)[ ._]?\d*|Pac(?:ific)?[ ._]?(?:B|Blue?|O|Orange)|Krome[ ._]?Orange|KrO|Vio(?:Blue|Green)",
    rf"(?:BV|BUV|BB|SB[A-Z]{{0,2}}|R[BYRV]?|AF?|Ax|V|B|G|YG|N?UV|IR|PB|KO|CF|DL|eF?|QD?|Qdot){WAVELENGTH}",
    rf"(?:Vio|Violet|(?:BD )?Horizon ?[A-Z]{{1,3}}){WAVELENGTH}",
    rf"(?:Alexa(?:[ ._]?Fluor)?|[eci]Fluor(?: ?[A-Z]{{1,3}})?|DyLight|(?:Super|Vio)[ ._]?Bright)[™®]?{WAVELENGTH}",
    rf"(?:Brilliant|Spark|StarBright|Nova[ ._]?Fluor|Real)(?:[ ._]?[a-z]+){{1,2}}[™®]?{WAVELENGTH}(?:[/-]\d+S)?",
)
ONE_DYE = "|".join(DYES)
DYE = _word(rf"(?:{ONE_DYE})(?:[ ./_-]?(?:{ONE_DYE}))*")  # tandems are several, with or without a separator
FILTER = _word(r"[3-8]\d\d ?/ ?\d{2,3}(?:nm)?|[3-8]\d\d ?(?:nm|LP|BP)|\([3-8]\d\d\)|\[[3-8]\d\d\]")
DETECTOR = _word(
    r"(?:FL|PMT|Ch|[BVRY]L|UVL?|YG|IR|Violet|Blue|Red)[ ._]?\d{1,2}|[BVRYGU][3-8]\d\d|[3-8]\d\dCh|FL"
    r"|B?YG|N?UV|(?:Near[ ._]?)?IR|ImgB\d?"
    r"|GRN|YLW|YEL|NIR|BLU|ORG|Red|Green|Blue|Yellow|Orange|Violet|Fluorescence"
)
SHORT_DETECTOR = _word(r"[BVRYGU]\d{1,2}|[BVR]")  # B7 is a marker too, so these count only with a pulse or a filter
REPORTER = re.compile(r"(?i)e?[GYRCB]FP|m[A-Z][a-z]+\d?|(td)?Tomato|DsRed|Venus|CFSE|CTV")

PULSE_WORDS = r"Area|Height|Width|Peak|INT|TOF|(?:Lin|Log)(?:ear)?[AHW]?|[AHW](?:Lin|Log)|Comp"
PULSE_WORD = re.compile(rf"(?:[ ._:-]+(?:{PULSE_WORDS})|[ ._:-]*\((?:{PULSE_WORDS})\))+$", re.IGNORECASE)
PULSE_LETTER = re.compile(r"(?:\s*[-._]\s*)[AHWT]$")
LAST_MASS = re.compile(rf"(?<=[A-Za-z0-9]{{2}})(?<!CD)[ _-]({MASS})$")
CD_NUMBER = re.compile(r"CD\d+[a-z]{0,2}", re.IGNORECASE)
ENDS_LIKE_A_PULSE = re.compile(r"(?i)(HLA|I|MIC|Siglec|Granzyme|Gzm)[ ._-]*[AH]")

COMPENSATED = re.compile(r"^(?:(?:FJ)?Comp[-._]|\*)|^<([\w .-]+)>$|[ _-]Compensated$", re.IGNORECASE)
TRANSFORMED = re.compile(r"(?:[ ._](?:a(?:rc)?sinh|logicle|biexp|transformed|(?:re)?scaled|aligned))+$", re.IGNORECASE)
WRAPPED = re.compile(
    r"column (.+) from dataset|(.+?)(?: \(v\d*\))+"
)  # by programs that write FCS from a table, and Cytobank


class Style(NamedTuple):
    """How one file writes its names."""

    has_metals: bool
    ends_in_pulse: bool
    ends_in_mass: bool

    @classmethod
    def of(cls, channels: Sequence[str], markers: Sequence[str]) -> Self:
        names = [marker for marker, channel in zip(markers, channels, strict=True) if marker and marker != channel]
        names = names or list(channels)
        # Mouse markers are written like cadmium (Cd103), so it takes another metal to show a mass cytometer.
        metals = (found[0] for name in (*channels, *markers) if (found := METAL.search(name)))
        return cls(
            has_metals=any(not metal.startswith("Cd") for metal in metals),
            ends_in_pulse=2 * sum(bool(PULSE_LETTER.search(name)) for name in names) > len(names),
            ends_in_mass=2 * sum(bool(LAST_MASS.search(name)) for name in names) > len(names),
        )


def has_metal(name: str) -> bool:
    return bool(METAL.search(name))


def bare_name(written: str, channel: str, style: Style) -> str:
    """A name without its tags, or "" if it is nothing but tags."""
    name = without_wrapping(written).removesuffix(f" ({channel})")
    if style.has_metals:
        name = _without_mass(_tidy(METAL.sub(" ", name), name), channel, style)
        return "" if name.isdecimal() else name

    stem, pulse = split_pulse(name)
    untagged = FILTER.sub(" ", DYE.sub(" ", stem))
    is_optical = untagged != stem or bool(pulse)
    rest = DETECTOR.sub(" ", untagged)
    if not re.search(r"[^\W\d_]", SHORT_DETECTOR.sub(" ", rest) if is_optical else rest) and not stem.isdecimal():
        return ""
    if untagged != stem:
        stem, _ = split_pulse(_tidy(untagged, stem), letters=False)
    elif len(pulse) == 1 and not _is_pulse_letter(name, stem, style):
        stem = name
    return _without_mass(stem, channel, style)


def without_wrapping(name: str) -> str:
    name = name.strip()
    if wrapped := WRAPPED.fullmatch(name):
        name = wrapped[1] or wrapped[2]
    return TRANSFORMED.sub("", COMPENSATED.sub(r"\1", name))


def split_pulse(name: str, *, letters: bool = True) -> tuple[str, str]:
    """A name without the ending that says which part of the pulse was recorded, and that ending in lower case."""
    ending = PULSE_WORD.search(name) or (PULSE_LETTER.search(name) if letters else None)
    if not ending or not ending.start():
        return name, ""
    return name[: ending.start()], ending[0].strip(" ._:-").lower()


def _is_pulse_letter(name: str, stem: str, style: Style) -> bool:
    if ENDS_LIKE_A_PULSE.fullmatch(name):
        return False
    return style.ends_in_pulse or bool(CD_NUMBER.fullmatch(stem) or REPORTER.fullmatch(stem))


def _without_mass(name: str, channel: str, style: Style) -> str:
    metal = METAL.search(channel) if style.has_metals else None
    if metal and (own_mass := re.search(r"\d+", metal[0])):
        name = re.sub(rf"^{own_mass[0]}[ _-]|(?<!CD)[ _-]{own_mass[0]}$", "", name)
    ending = LAST_MASS.search(name)
    if ending and (style.ends_in_mass or CD_NUMBER.fullmatch(name[: ending.start()])):
        return name[: ending.start()]
    return name


def _tidy(stripped: str, before: str) -> str:
    """Without the brackets and separators that a tag has left behind."""
    if stripped == before:
        return before
    stripped = re.sub(r"\(\W*\)|\[\W*\]", " ", stripped)
    stripped = re.sub(r"(?<=\s)[-._][AHW](?![A-Za-z0-9])", "", stripped)  # the pulse of a dye that stood first
    return re.sub(r"[_-]?\s+([_-]\s*)*", " ", stripped).strip(" _-/:.*")
