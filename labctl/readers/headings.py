"""Splits a column's heading into a name and a unit, and tells what the name means."""

import re

TICKS = "ticks"
"""This is the unit of a time that counts the cycles of an instrument's clock."""
_SPELLINGS = {
    "V": "volt volts v",
    "mV": "mv",
    "s": "second seconds sec secs",
    "Hz": "hertz hz",
    "kHz": "khz",
    "GHz": "ghz",
    "deg": "degree degrees deg ° grad",
    "rad": "radian radians rad",
    "dB": "db",
    "dBm": "dbm",
    "dBV": "dbv",
    "N": "newton newtons",
    "A": "ampere amperes amps",
    "W": "watt watts",
    "µs": "us μs usec",
    "ms": "msec",
    "µV": "uv μv",
    "Vrms": "vrms",
    "Vpp": "vpp",
}
_NORMAL = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_CASE_LOST = {"MS": "ms", "NS": "ns", "MHZ": "MHz", "mhz": "MHz"}
_UNIT = re.compile(
    r"[pnuµμmkMG]?(?:V(?:rms|pp|pk|p)?|Hz|s|m|A|W|Pa|F|N|S|[oO]hms?|Ω)(?:\^?2|²)?(?:/(?:s|Hz|V))?"
    r"|fW|dB[a-zA-Zµ]{0,2}|deg|rad(?:/s)?|%|K|°C|degC|g|mbar|Torr|min|h|a\.u\."
)
# Each looks behind, so that a long run of underscores is tried only from its start.
_BRACKETED = re.compile(r"(.*?)(?<![\s_])[\s_]*[(\[{<]\s*([^()\[\]{}]{1,24}?)\s*[)\]}>]")
_SUFFIXED = re.compile(r"(.+?)(?:\s+in\s+|\s*[,/]\s*|(?<![\s_])[\s_]+)(\S{1,10})")
# After an underscore or a space, these are more often a part of the name.
_LETTERS = {"m", "A", "S", "F", "N", "K", "g", "h", "min", "W"}

# These are for plain names.
_PART, _TAG = "part|die|device|dut|chip|serial|specimen", "(id|identifier|name|no|nr|number)"
_SERIAL = rf"(.*_)?(id|sn|bar_?code|({_PART})_?{_TAG}?)"
_MEANINGS = {
    # Whatever its cells look like. A sample, a probe or an index may also be a measurement.
    "serial": _SERIAL,
    "part": rf"({_PART}|sample|probe)_?{_TAG}?|(unit_?)?{_TAG}|sn|(bar_?)?code",
    "identifier": rf"{_SERIAL}|(.*_)?(index|no|nr|timestamp|date)",
    "group": r"(wafer|lot|batch|dut|site|tester|bin)(_?no)?|.*_id",
    "remark": r"(.*_)?(comment|note|remark|description|status|kommentar|bemerkung)s?",
    "time": r"(.*_)?(time|timestamp|date)",
}


def plain(name: str) -> str:
    """Turn a heading into a name that a result or a stored column can have."""
    return re.sub(r"\W+", "_", name).strip("_").lower()


def means(name: str, meaning: str) -> bool:
    return bool(re.fullmatch(_MEANINGS[meaning], "no" if name == "#" else plain(name)))


def normal_unit(text: str) -> str:
    text = text.strip().strip("()[]").strip()
    return _CASE_LOST.get(text) or _NORMAL.get(text.lower(), text)


def is_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(normal_unit(text)))


def split_heading(heading: str) -> tuple[str, str]:
    heading = " ".join(heading.split())
    if found := _BRACKETED.fullmatch(heading):
        # Re(S21) and Response (Trigger) have no unit.
        is_word = re.fullmatch(r"[A-Za-z]{1,2}\d+|[A-Z][a-z]{4,}|[XYZHR]", found[2])
        if is_unit(found[2]) or not is_word:
            return found[1] or heading, normal_unit(found[2])
    # Alone, s is as often a spacing or a signal as it is seconds.
    if is_unit(heading) and heading not in {*_LETTERS, "s"}:
        return heading, normal_unit(heading)
    found = _SUFFIXED.fullmatch(heading)
    if found and is_unit(found[2]) and (found[2] not in _LETTERS or re.search(",|/| in ", heading)):
        return found[1], normal_unit(found[2])
    return heading, ""
