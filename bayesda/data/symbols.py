"""What one word of a unit means.

Short symbols are defined here, because Pint gives nearly every pair of letters a meaning that
an engineer does not intend (``cp`` is a cup, ``Ma`` a million years). Names of four letters or more
go to Pint, which is loaded only then.
"""

from fractions import Fraction
from functools import cache
from typing import Any

from bayesda.data.dimension import BASES, Dimension

ATMOSPHERE = 101325.0
CURRENCIES = frozenset(
    {"USD", "EUR", "GBP", "JPY", "CNY", "CHF", "CAD", "AUD", "INR", "KRW", "BRL", "SEK", "NOK"}
)

_PREFIXES = {
    "P": 1e15, "T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3, "h": 1e2, "d": 1e-1, "c": 1e-2,
    "m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15,
}  # fmt: skip

# The prefixes that a group of symbols takes: each symbol's meaning in the units defined so far.
_SYMBOLS = {
    "GMkdcmuμnpf": "m = meter",
    "GMkcmuμnp": "g = 1e-3 kilogram; N = kg m/s2",
    "TGMkhmuμnp": "Pa = N/m2",
    "PTGMkmuμnpf": "J = N m; W = J/s",
    "GMkmuμnpf": "A = ampere; V = W/A; Ω = V/A; ohm = V/A; S = A/V",
    "kmuμnpf": "s = second; mol = mole; C = A s; Ci = 3.7e10 Bq",
    "kmuμn": "K = kelvin; Jy = 1e-26 W s/m2; kat = mol/s",
    "muμnpf": "F = A s/V",
    "muμnp": "T = Wb/m2; M = mol/L",
    "muμn": "H = Wb/A",
    "muμ": "rad = radian; Wb = V s; Sv = J/kg; mho = S",
    "kcmuμ": "Gy = J/kg",
    "TGMkm": "Hz = rev/s; Bq = 1/s; eV = 1.602176634e-19 J; Wh = W h",
    "Mkhdcmuμnp": "L = dm3",
    "hdcmuμnp": "l = dm3",
    "GMk": "yr = 365.25 day; pc = 3.085677581491367e16 m",
    "MG": "t = 1000 kg",
    "Mk": "cal = 4.184 J; VA = W; var = W; psi = lbf/inch2",
    "km": "bar = 1e5 Pa; Oe = 79.57747154594767 A/m; U = umol/min",
    "cm": "P = 0.1 Pa s; St = cm2/s; mHg = m Hg",
    "k": "lm = cd; lx = cd/m2; Da = 1.66053906892e-27 kg; gf = g g0; lbf = lb g0; dyn = 1e-5 N;"
    "Btu = 1055.056 J",
    "m": "cd = candela; Torr = atm/760; Ah = A h; rem = 0.01 Sv",
    "": """kg = kilogram; min = 60 s; h = 3600 s; hour = h; day = 24 h; ka = kyr; inch = 0.0254 m;
    ft = 0.3048 m; yd = 0.9144 m; mi = 1609.344 m; nmi = 1852 m; thou = 2.54e-5 m; Å = 1e-10 m;
    ha = 1e4 m2; lb = 0.45359237 kg; oz = lb/16; g0 = 9.80665 m/s2; daN = 10 N; ozf = lbf/16;
    tf = 1000 kgf; kip = klbf; ksi = kpsi; ksf = kip/ft2; tsf = 2 ksf; plf = lbf/ft; klf = kip/ft;
    atm = 101325 Pa; Hg = 13595.1 g0 kg/m3; Aq = 1000 g0 kg/m3; hp = 550 ft lbf/s; PS = 75 kgf m/s;
    erg = 1e-7 J; MMBtu = 1e6 Btu; MBH = kBtu/h; kn = nmi/h; mpy = thou/yr; tex = g/km; gsm = g/m2;
    sr = 1; deg = 0.017453292519943295 rad; mas = deg/3.6e6; % = 0.01; ‰ = 1e-3; ppm = 1e-6;
    ppb = 1e-9; delta_degC = K; delta_degF = K/1.8; degR = K/1.8; gmol = mol; kgmol = kmol;
    lbmol = 453.59237 mol; amu = Da; floz = gallon/128; MGD = 1e6 gallon/day; ppg = lb/gallon;
    bbl = 42 gallon; MMbbl = 1e6 bbl; Mcf = 1e3 ft3; MMcf = 1e6 ft3; darcy = 1e-7 Pa m2/atm;
    mD = 1e-3 darcy; Ncum = m3; Scum = m3; NL = L; scf = ft3; Mscf = 1e3 scf; MMscf = 1e6 scf;
    gauss = 1e-4 T; kG = 1e3 gauss; mG = 1e-3 gauss; Mx = 1e-8 Wb; mGal = 1e-5 m/s2;
    au = 149597870700 m; ly = 9460730472580800 m; Msun = 1.98841e30 kg; Rsun = 6.957e8 m;
    Lsun = 3.828e26 W; Mearth = 5.97217e24 kg; Rearth = 6.3781e6 m; Mjup = 1.89812e27 kg;
    Rjup = 7.1492e7 m; dB = 0.23025850929940458""",  # In dB/km, a step in the natural logarithm.
}


def _entries(table: str) -> list[list[str]]:
    return [entry.strip().split(" = ") for entry in table.split(";")]


#: symbol: (its size, in these other units)
DEFINITIONS = {
    prefix + symbol: (_PREFIXES.get(prefix, 1.0), meaning)
    for prefixes, table in _SYMBOLS.items()
    for symbol, meaning in _entries(table)
    for prefix in ("", *prefixes)
}

#: Volumes of gas, and the reference state at which each is counted.
GAS_STATES = {"Ncum": "0 °C", "NL": "0 °C", "Scum": "15 °C", "scf": "60 °F"}

ROOTS = dict(
    zip(("meter", "kilogram", "second", "kelvin", "ampere", "mole", "candela"), BASES, strict=True)
)

# Other spellings, in lower case: they match in any case once the exact symbols have not.
_SPELLINGS = """count counts pcs ea each unitless dimensionless nondimensional nd none ratio
fraction ph px pixel pixels cell cells cfu copies particles molecules atoms photons strain = 1;
rev revs revolution revolutions cycle cycles cyc turn turns = rev; rpm cpm revolutions_per_minute
= rev/min; rps revolutions_per_second hz hertz = rev/s; khz = kHz; sec secs seconds = s; msec = ms;
usec μsec = us; min mins minute minutes = min; hr hrs hours = h; days = day; yrs = yr;
in inches = inch; ft foot feet = ft; km = km; cm = cm; ac = acre; cc = cm3; kg = kg; gm gms = g;
lb lbm lbs = lb; lbf = lbf; kip kips = kip; mph = mi/h; kph kmh kmph = km/h; fps = ft/s; kts = kn;
fpm = ft/min; cfm acfm = ft3/min; cfs = ft3/s; gpm = gal/min; gph = gal/h; gpd = gal/day;
lps = L/s; lpm = L/min; lph = L/h; mpg = mi/gal; bbl bbls barrel barrels stb = bbl; scf = scf;
bpd bopd bwpd stbd = bbl/day; md millidarcy = mD; mscf = Mscf; mmscf = MMscf; mscfd = Mscf/day;
mmscfd = MMscf/day; scfm = scf/min; scfh = scf/h; slpm slm nlpm = NL/min; sccm = 1e-3 NL/min;
psi psia psid = psi; ksi = ksi; psf = lbf/ft2; ksf = ksf; pcf = lb/ft3; bar bara = bar; pa = Pa;
kpa = kPa; hpa = hPa; gpa = GPa; cst = cSt; kw = kW; kj = kJ; kwh = kWh; hp bhp = hp; kv = kV;
btu btus = Btu; mmbtu = MMBtu; kva = kVA; kvar = kvar; amp amps = A; ohm ohms = ohm; kohm = kohm;
gauss = gauss; oersted = Oe; maxwell = Mx; deg degs degree degrees ° = deg; percent pct = %;
ppmv ppmw με uε microstrain ustrain μstrain = ppm; ppbv ppbw = ppb; degk = K; rankine = degR;
degc celsius centigrade degree_celsius delta_degree_celsius δdegc = delta_degC; $ = USD; € = EUR;
degf fahrenheit degree_fahrenheit delta_degree_fahrenheit δdegf = delta_degF; £ = GBP; lux = lx;
nit = cd/m2; mtorr = mTorr; lmh = L/m2 h; dpi ppi = 1/inch; den = denier; pdl = poundal; bit = 1;
kwhr = kWh; krpm = 1e3 rpm; ipm = inch/min; mcg = ug; μin uin = 1e-6 inch; dbar = 0.1 bar;
dpm = 1/min; mgd = MGD; gon = gradian; toe = 41.868 GJ; cup = gallon/16; rod = 16.5 ft"""
SPELLINGS = {
    word: unit for words, unit in _entries(_SPELLINGS.replace("\n", " ")) for word in words.split()
}
EXACT_SPELLINGS = dict(
    _entries("""Mpa = MPa; MPA = MPa; KN = kN; AU = au; d = day; wk = week; y = yr; Nl = NL;
    MVAr = Mvar; MVAR = Mvar; solMass = Msun; MOhm = Mohm; mOhm = mohm; kp = kgf""")
)

# word: (the engineer's meaning, how the output states it)
ASSUMED = {
    "cp": ("cP", "centipoise"),
    "mil": ("thou", "a thousandth of an inch"),
    "mils": ("thou", "a thousandth of an inch"),
    "MM": ("mm", "millimetres"),
    "gal": ("gallon", "the US gallon"),
}

AMBIGUOUS = {
    "C": "degC (a temperature), delta_degC (a difference) or coulomb",
    "F": "degF (a temperature), delta_degF (a difference) or farad",
    "R": "degR",
    "G": "g (gram), g0 (standard gravity) or gauss",
    "ton": "tonne, short_ton or long_ton",
    "tons": "tonne, short_ton or long_ton",
    "kt": "knot or kilotonne",
    "kgs": "kg, or kg s",
    "cps": "cP (viscosity) or Hz",
    "mpa": "MPa or mPa",
    "cms": "m3/s, cm/s or cm",
    "Kn": "kN, knot, or - (a Knudsen number has no unit)",
    "D": "darcy, debye or day",
    "Gal": "gal (gallon) or cm/s2",
    "Mbbl": "1e3 bbl or 1e6 bbl",
    "MBtu": "kBtu or MMBtu",
    "ppt": "‰ or 1e-12",
    "bpm": "1/min or bbl/min",
    "Re": "- (a Reynolds number has no unit)",
    "Ma": "- (a Mach number has no unit) or Myr",
}

# The only words that are read as two symbols typed with nothing between them.
_PAIRS = """N.m N.mm N.cm kN.m kN.mm mN.m MN.m N.s kN.s Pa.s mPa.s uPa.s μPa.s kPa.s J.s W.s V.s
kg.K g.K mol.K kmol.K cm.K s.K kg.C g.C lb.F lb.R lbm.R ft.lb ft.lbf ft.lbs in.lb in.lbf lb.ft lb.in
lbf.ft lbf.in lbf.s kgf.m kgf.cm Ω.m Ω.cm Ω.mm ohm.m ohm.cm kg.m kg.cm g.cm A.s A.m kW.s"""
# These are two only before a negative power, as in kgs-1 and Wm-2.
_RATIOS = """g.m mg.m μg.m ug.m g.cm W.m kW.m W.cm W.kg J.kg kJ.kg J.g J.m J.K J.mol kJ.mol V.m V.cm
A.m A.cm S.m S.cm mol.m mol.kg mol.s mol.L g.L mg.L g.kg mg.kg kg.s g.s cm.s mm.s km.s km.h L.s"""
RUN_TOGETHER = {pair.replace(".", ""): pair.split(".") for pair in _PAIRS.split()}
RATIOS = {pair.replace(".", ""): pair.split(".") for pair in _RATIOS.split()}


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def look_up(word: str) -> tuple[float, Dimension, Fraction] | None:
    """Ask Pint for a name's size in SI, its dimension and its power of the radian."""
    if len(word) < 4:
        return None
    registry = _registry()
    for spelling in (word, word.lower()):
        for prefix, name, _ in registry.parse_unit_name(spelling):
            stem = spelling.removeprefix(prefix).removesuffix("s")
            if not spelling.startswith(prefix) or (len(stem) < 4 and not name.startswith(stem)):
                continue  # Pint has split the word into a symbol and a prefix or a plural
            if name.endswith("barrel") and name != "oil_barrel":
                continue
            try:
                root = registry.Quantity(1.0, prefix + name).to_base_units()
                if registry.Quantity(0.0, prefix + name).to_base_units().magnitude != 0:
                    continue  # an offset or a logarithm
            except (TypeError, ValueError, AttributeError):
                continue
            powers = dict(root.unit_items())
            dimension = Dimension({ROOTS[unit]: p for unit, p in powers.items() if unit in ROOTS})
            if any(power.denominator > 1 for power in dimension.values()):
                continue  # a Gaussian unit, whose dimension is not that of SI
            return float(root.magnitude), dimension, Fraction(powers.get("radian", 0))
    return None
