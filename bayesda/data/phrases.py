"""Spellings of several words, and units that do not mean what their words say."""

import re
import unicodedata

_SUPERSCRIPTS = re.compile("[⁺⁻]?[⁰¹²³⁴-⁹]+")
_PRESSURE = r"\b(?i:(psi|m?bar|[kM]Pa|kgf?/cm\^?2))"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[−–—‐]", "-"),
        (r"[⁄∕]|\bper\b", "/"),
        (r"\*\*", "^"),
        (r"[·⋅∙•×]", "*"),
        (r"[\[{]", "("),
        (r"[\]}]", ")"),
        ("∆", "Δ"),
        (r"^A°$", "Å"),
        (r"(?:°|\b(?i:deg(?:rees?)?)[ ._]?) ?(?i:(c)(?:elsius)?|(f)(?:ahrenheit)?|([kr]))\b",
         lambda match: " deg" + "".join(filter(None, match.groups())).upper()),
        (r"\boC\b", "degC"),
        (r"(?:\bdelta[ _]*|Δ ?)(?:deg)?([CF])\b", r"delta_deg\1"),
        (r"(?:\bdelta[ _]*|Δ ?)(?:deg)?K\b", "K"),
        (r"\b(mm|cm|m|in|ft)\.?[ _]?(?:H2O|Aq|(?i:w\.?[cg]\b\.?))", r"(\1 Aq)"),
        (r"\b(?:square |sq[. _]*+)([a-z]+)", r"\1^2"),
        (r"\b(?:cu[. _]|cubic[ _]?) ?([a-z]+)", r"\1^3"),
        (r"\b(?:wt|vol|mol|at|mass)\.? ?-?%|% ?(?:RH|wt|vol|w/w|v/v)\b", "%"),
        (_PRESSURE + r" ?\(?(?i:g|gauge)\)?$", r"\1 gauge"),
        (_PRESSURE + r" ?\(?(?i:a|abs)\)?$", r"\1"),
        (r"^dB ?\(?(?:[ACZ]|SPL)\)?$|^decibel$", "dB"),
        (r"√ ?(\w+)|\bsqrt\((\w+)\)", r" \1\2^0.5"),
        (r"^[x*] ?(?=10)", ""),
        (r"^(?:a\. ?u|arb\.?(?: ?u(?:nits?)?)?|p\.u)\.?$", "-"),
        (r"\b([kmμ]?[VA]) ?(?:rms|[ad]c|RMS|[AD]C)$", r"\1"),
        (r"\bfl\.? ?oz\b", "floz"),
        (r"\br ?/ ?(?=min|s\b)", "rev/"),
        (r"(?<=eV) ?/ ?c(?![a-z])", "/speed_of_light"),
        (r"\b([MRL])_?(?:[Ss]un|sol|[☉⊙])", r"\1sun"),
        (r"^(k?g)mol(?=\^?-1)", r"\1 mol"),
        (r"\b([Kk]g|lb|g)[- .]?mole?s?\b(?! ?\^?\(?-\d)", lambda match: f"{match[1].lower()}mol"),
        (r"\b([NS])m(?:\^?3|(?<=\w .m)\^?(-)3)", r"\1cum^\g<2>1"),
    ]
]  # fmt: skip

# The patterns below match a unit written out as its words and their powers: "lb^1 in^-2".
_LENGTH = r"(?:ft|in|inch)"
_POUND = r"(lb|oz)s?"
_HEAT = r"^(?i:[kmμu]?(?:W|J|cal)|Btu|ft\^1 lbf?)\^1 "

#: (pattern, its meaning, how the output states it)
IDIOMS = [
    (rf"^({_LENGTH}\^1) {_POUND}\^1(?! s\^-2)", r"\1 \2f^1", "pounds or ounces of force"),
    (rf"^{_POUND}(?=\^1 {_LENGTH}\^1(?:$| s\^2| (?:rad|deg|A)\^-1))", r"\1f", "a torque"),
    (rf"^{_POUND}(?=\^1 (?:in\^-2|100\S* ft\^-2|s\S*\^[12] {_LENGTH}\^-\d)$)", r"\1f", "force"),
    (r"^[Kk]g(?=\^1 [cm]m\^-2$)", "kgf", "kilograms of force"),
    (r"^([kmμu]?W\^1|Btu.*|[uμ]m\^1) mK\^-1$", r"\1 m^-1 K^-1", "per metre and per kelvin"),
    (rf"({_HEAT}.*)mC\^-1", r"\1m^-1 degC^-1", "per metre and per degree Celsius"),
    (rf"({_HEAT}.*\^-\d) ([CFR])\^-1", r"\1 deg\2^-1", "per degree of temperature"),
    (rf"({_HEAT})([CFR])\^-1(?= \S+\^-)", r"\1deg\2^-1", "per degree of temperature"),
]

#: pattern: the clear spellings
UNCLEAR = {
    r"^(?:kg|g)\^1 ms\^-1$": "kg/(m s), kg m/s or kg/millisecond",
    r"^(?:kg\^1 )?ms\^-2$": "m/s^2, kg m/s^2 or kg/(m s^2)",
    r"^ms\^-1$": "m/s or 1/millisecond",
    r"^mK\^1 W\^-1$": "m K/W or millikelvin/W",
    rf"^{_POUND}\^1 (?:ft\^-2|{_LENGTH}\^-1|{_LENGTH}\^1 (?:s|sec|min)\^-1)$": "lbf for a "
    "force or lbm for a mass",
    r"^[Kk]g\^1 (?:c?m\^1|mm\^-1)$": "kgf for a force, or kilogram for a mass",
    r"^g\^(?:2 Hz\^-1|1 Hz\^-1/2)$": "g0 for standard gravity, or gram",
    r"^t\^1 m\^-2$": "tf/m2 for a pressure, or tonne/m2",
    r"^[kmμu]?g\^1 (?:[NPS]\^1 \S+\^-|K\^1 (?:[Ll]|ha)\^-)": "it without the chemical element",
    r"^nm\^3 \S+\^-1$": "Nm3 for normal cubic metres, or nanometer^3",
    r"(?:pc|sun)\^\d h\^-": "it without the Hubble parameter h",
}


def normalise(text: str) -> str:
    """Reduce the many ways of typing a unit to words, powers, brackets and slashes."""
    text = _SUPERSCRIPTS.sub(r"^\g<0>", text.replace("º", "°").replace("˚", "°"))
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    return text.strip()
