"""Ways to damage a valid input: as text, as bytes, or as the tree that a TOML file holds."""

import copy
import datetime
import io
import math
import re
import zipfile

NUMBERS = [
    *["0", "-0", "-1", "1", "2", ".", "1.", ".5", "1,5", "1,500", "1.000,5", "1 000", "1_0", "007"],
    *["1e308", "-1e308", "1e999", "1e-320", "1e-999", "9.9e37", "1e", "1D3", "nan", "inf", "-inf"],
    *["9" * 19, "9" * 400, "9" * 5000, "٣", "²", "½", "\uff11", "−1", "(1.5)", "1+2j", "0x10"],
]
UNITS = [
    *["V", "mV", "kHz", "Hz", "s", "min", "um", "µm", "g", "mg", "%", "ppm", "dB", "dBm", "deg"],
    *["degC", "°C", "mdegC", "degF", "K", "Pa", "mbar", "V/s", "/K", "m/s^2", "m^0", "Ym^9", "m²"],
    *["octave", "Np", "pi", "e", "nan", "inf", "per", "squared", "_", "ohm", "W", "V^2/Hz"],
]
MARKS = [*",;:|\t\n\r \"~'()[]{}<>=#%!*/\\^+-._\0\x1a\ufeff\u00a0é", "..", "**", "\n\n", ""]
VALUES = [
    *[0, -1, 1, 2**63, 10**400, 0.5, 1e308, 5e-324, math.inf, math.nan, True, False, "", " ", "\0"],
    *[[], {}, [[]], [1], ["a", 1], [{}], {"a": 1}, {"": {}}, "a", "a" * 5000, "0 V", "1e999 V"],
    *[datetime.date(2027, 1, 2), datetime.time(7, 30)],
]
_WORD = re.compile(r"\d[\d.]*(?:[eE][-+]?\d+)?|[^\W\d]+|.", re.DOTALL)
_LONGEST = 100_000


def mutated_text(rng, text, others=()):
    """One to eight changes to its numbers, words, marks or lines. `others` lend theirs."""
    for _ in range(rng.choice([1, 1, 1, 2, 2, 4, 8])):
        donor = rng.choice([text, *others])
        by_line = "\n" in text and rng.random() < 0.3
        pieces, lent = (
            (each.splitlines(True) if by_line else _WORD.findall(each)) or [""]
            for each in (text, donor)
        )
        place = rng.randrange(len(pieces))
        piece = pieces[place]
        alike = NUMBERS if piece[:1].isdigit() else UNITS if piece.isalpha() else MARKS
        match rng.randrange(12):
            case 0 | 1 | 2:
                pieces[place] = rng.choice(alike)
            case 3 | 4:
                pieces.insert(place, rng.choice(rng.choice([NUMBERS, UNITS, MARKS, MARKS])))
            case 5 | 6:
                pieces[place : place + rng.randrange(2)] = [rng.choice(lent)]
            case 7 | 8:
                del pieces[place : place + rng.choice([1, 1, 3])]
            case 9:
                del pieces[place:]
            case 10:
                other = rng.choice(alike)
                pieces = [other if each == piece else each for each in pieces]
            case 11:
                times = rng.choices([2, 50, 1000, 15_000], [30, 10, 3, 1])[0]
                pieces[place] = "".join(pieces[place : place + rng.randint(1, 3)])[:999] * times
        text = "".join(pieces)[:_LONGEST]
    return text


def mutated_bytes(rng, data):
    """In an archive, mostly those of one member, since the checksum would refuse all others."""
    if data.startswith(b"PK") and rng.random() < 0.8:
        with (
            zipfile.ZipFile(io.BytesIO(data)) as old,
            zipfile.ZipFile(out := io.BytesIO(), "w") as new,
        ):
            chosen = rng.choice([n for n in old.namelist() if re.search("sheet|npy|book", n)])
            for name in old.namelist():
                member = old.read(name)
                if name == chosen and member.isascii():
                    member = mutated_text(rng, member.decode()).encode()
                elif name == chosen:
                    member = mutated_bytes(rng, member)
                new.writestr(name, member)
        return out.getvalue()
    data = bytearray(data)
    if rng.random() < 0.15:
        return bytes(data[: rng.randrange(len(data))])
    for _ in range(rng.choice([1, 1, 3, 10])):
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return bytes(data)


def mutated_tree(rng, tree, keys):
    """It is still TOML, but a value has another type, size, name or place."""
    tree = copy.deepcopy(tree)
    for _ in range(rng.choice([1, 1, 2, 4])):
        if not (places := list(_places(tree))):
            break
        (parent, key), (other, other_key) = rng.choice(places), rng.choice(places)
        value = copy.deepcopy(rng.choice([rng.choice(VALUES), other[other_key]]))
        match rng.randrange(6):
            case 0:
                del parent[key]
            case 1 if isinstance(parent, dict):
                parent[rng.choice(keys)] = value
            case 2:
                for _ in range(rng.choice([1, 1, 2, 30])):
                    parent[key] = rng.choice([[parent[key]], {"a": parent[key]}])
            case 3 | 4 if isinstance(parent[key], str):
                parent[key] = mutated_text(rng, parent[key])
            case _:
                parent[key] = value
    return tree


def _places(tree):
    for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(branch, dict | list):
            yield from _places(branch)
