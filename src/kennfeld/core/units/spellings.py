"""Units as engineers write them, in terms that pint knows.

Left to itself, pint reads `Nm` as a yarn count and `PS` as petasiemens, and converts degrees to percent.
Here angles, shares and gauge pressures have dimensions of their own, and a torque is work per angle.
"""

import re
import unicodedata
from functools import lru_cache

DEFINITIONS = ("rev = [rotation]", "share = [share]", "gauge = [gauge]", "radian_ = rev / (2 * pi)",
               "degree_ = rev / 360", "percent_ = share / 100", "ppm_ = share / 1e6")  # fmt: skip

_SPELLINGS = {
    "rev/minute": "rpm 1/min /min U/min Upm r/min rev/min tr/min min-1 min^-1 Umdr/min",
    "rev/second": "1/s Hz rps U/s rev/s s-1 s^-1",
    "newton*meter/radian_": "Nm N.m N*m N-m",
    "kilonewton*meter/radian_": "kNm kN.m kN*m kN-m",
    "kilogram_force*meter/radian_": "kgf.m kgfm kpm",
    "foot*force_pound/radian_": "ft.lb ft-lb ftlb ft.lbs ft-lbs ftlbs lb.ft lb-ft lbft lbf.ft lbf-ft lbfft "
    "ft.lbf ft-lbf ftlbf ft*lb ft*lbf lbf*ft lb*ft",
    "watt": "W Watt",
    "kilowatt": "kW",
    "metric_horsepower": "PS",
    "horsepower": "hp bhp",
    "joule": "J",
    "kilojoule": "kJ",
    "megajoule": "MJ",
    "watt_hour": "Wh",
    "kilowatt_hour": "kWh kW.h kW-h kW*h kW-hr kWhr",
    "(horsepower*hour)": "hph hp.h hp-h hp-hr bhp-hr bhp-h bhp.h",
    "(metric_horsepower*hour)": "PSh",
    "newton": "N",
    "kilonewton": "kN",
    "degC": "degC °C C GradC Celsius deg.C deg_C oC",
    "degF": "degF °F Fahrenheit deg.F deg_F",
    "kelvin": "K degK °K Kelvin",
    "degree_": "deg ° degree degrees Grad degCA °CA CA °KW KW GradKW degKW CAD CAdeg degcrank",
    "radian_": "rad",
    "pascal": "Pa",
    "hectopascal": "hPa mbar",
    "kilopascal": "kPa",
    "megapascal": "MPa",
    "bar": "bar",
    "psi": "psi",
    "atmosphere": "atm",
    "millimeter_Hg": "mmHg",
    "inch_Hg": "inHg",
    "milligram": "mg mg/stroke mg/str mg/strk mg/stk mg/st mg/Hub mg/H",
    "gram": "g g/stroke",
    "kilogram": "kg",
    "pound": "lb lbs lbm",
    "micrometer": "μm um",
    "millimeter": "mm",
    "centimeter": "cm",
    "meter": "m",
    "kilometer": "km",
    "inch": "in inch",
    "foot": "ft",
    "mile": "mi mile",
    "millimeter**3": "mm3/stroke mm3/str mm3/st mm3/Hub",
    "milliliter": "ml mL cc ccm",
    "liter": "l L",
    "microsecond": "μs us",
    "nanosecond": "ns",
    "millisecond": "ms msec",
    "second": "s sec secs second seconds Sek",
    "minute": "min",
    "hour": "h hr hour hours",
    "day": "d days",
    "kilometer/hour": "kph kmh kmph",
    "mile/hour": "mph",
    "volt": "V Volt Volts",
    "millivolt": "mV",
    "ampere": "A",
    "milliampere": "mA",
    "percent_": "% pct percent Prozent Vol% Vol.% Vol.-% Vol-% %vol",
    "ppm_": "ppm ppmv",
}
_EXACT = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# Case is free only where no other unit is spelled alike: `KW` is crank angle or kilowatts, `mPa` is no `MPa`.
del _EXACT["KW"]
_FOLDED = {s.casefold(): unit for s, unit in _EXACT.items() if len(s) > 2} | {
    "nm": _EXACT["Nm"],
    "hp": "horsepower",
}
_FOLDED |= {"kw": "kilowatt", "kg": "kilogram", "hz": "rev/second"}
_NOT_FOLDED = {"mPa", "mg/h", "Mbar"}
del _FOLDED["mg/h"]

_PRESSURES = {"pascal", "hectopascal", "kilopascal", "megapascal", "bar", "psi"}
_DATUM = re.compile(r"(.+?)[_.-]?\(?(a|abs|absolute?|g|gauge|rel|relative?|ü)\.?\)?", re.IGNORECASE)
_DEAD_CENTRE = re.compile(
    r"(.*?)[_.-]?\(?(?:(b|before|v|vor)|a|after|n|nach)\.?(?:TDCf?|Z?OT)\)?", re.IGNORECASE
)
_DIFFERENCE = re.compile(r"(?:Δ|delta_?|d(?=K|°))(.+)", re.IGNORECASE)
_FACTOR = re.compile(r"(.+?)\^?([23]?)")
_PER_STROKE = re.compile(r"(?:(?i:mg|mm\^?3)|g)/H")
_LONGEST = 40

TEMPERATURES = {"degC": "delta_degC", "degF": "delta_degF", "kelvin": "delta_degC"}
BEFORE_TDC, AFTER_TDC, ABSOLUTE_KELVIN = "before TDC", "after TDC", "absolute kelvin"
GAUGE = "*gauge"  # ends the meaning of a gauge pressure


def compact(unit: str) -> str:
    """Without spaces, and with one spelling of the degree sign, powers and products."""
    text = unit.replace("Â", "").replace("º", "°").replace("˚", "°").replace("∆", "Δ")
    return "".join(unicodedata.normalize("NFKC", text).split()).replace("·", "*").replace("−", "-")


@lru_cache(maxsize=4096)
def meaning(unit: str) -> str | None:
    """The unit for pint, or one of the three constants above; None if it is unknown."""
    text = compact(unit)
    if len(text) > _LONGEST:
        return None
    if known := _simple(text):
        return known
    if (found := _DIFFERENCE.fullmatch(text)) and (scale := _simple(found[1])) in TEMPERATURES:
        return TEMPERATURES[str(scale)]
    if (found := _DEAD_CENTRE.fullmatch(text)) and (_simple(found[1]) == "degree_" or not found[1]):
        return BEFORE_TDC if found[2] else AFTER_TDC
    if found := _DATUM.fullmatch(text):
        base, is_absolute = _simple(found[1]), found[2][0] in "aA"
        if base in _PRESSURES:
            return base if is_absolute else base + GAUGE
        if base == "kelvin" and found[2].lower().startswith("abs"):
            return ABSOLUTE_KELVIN
    return _compound(text) or _in_capitals(text)


def _simple(text: str) -> str | None:
    return _EXACT.get(text) or (None if text in _NOT_FOLDED else _FOLDED.get(text.casefold()))


def _in_capitals(text: str) -> str | None:
    """`KG/H` or `kg/H`. Under an injected quantity, `H` is the German Hub, a stroke."""
    if "/" not in text or _PER_STROKE.fullmatch(text):
        return None
    return _compound(text.lower() if text.isupper() else re.sub("/[HS]$", lambda end: end[0].lower(), text))


def _compound(text: str) -> str | None:
    """A quotient such as `kg/h`, `mg/m3` or `J/(kg*K)`. All that follows a slash divides."""
    terms = []
    for position, part in enumerate(text.split("/")):
        if part == "1" and not position and "/" in text:
            terms.append("")
            continue
        if known := _simple(part.strip("()")):
            factors = [(known, "")]
        else:
            pieces = [_FACTOR.fullmatch(piece) for piece in re.split(r"[*.]", part.strip("()"))]
            factors = [(_simple(piece[1]) or "", piece[2]) if piece else ("", "") for piece in pieces]
        # `Nm3` is a standard cubic metre.
        if not all(name and not (power and "/" in name) for name, power in factors):
            return None
        for name, power in factors:
            terms.append(
                f"{'/' if position else '*'}({TEMPERATURES.get(name, name)}){power and '**' + power}"
            )
    return "1" + "".join(terms) if len(terms) > 1 or "**" in terms[0] else None
