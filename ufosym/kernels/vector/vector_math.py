"""Branch-free elementary functions on `Doubles`, within 4 ulp. NaN and infinity pass through."""

import math
from collections.abc import Sequence

from ufosym.kernels.vector.doubles import Doubles, fma, intrinsic, residual, where

# Adding this rounds to a whole number, which lands in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
_EXPONENT_ROUNDER = _ROUNDER + 1023
_LN2 = (0.6931471803691238, 1.9082149292705877e-10)  # The head has 32 bits, so whole multiples of it are exact.
_PI = (math.pi, 1.2246467991473532e-16, -2.9947698097183397e-33)
_SHORT_PI = (3.1415926534682512, 1.2154201012607932e-10, 4.044532497591901e-21)  # Two heads of 33 bits.
LARGEST_SHORT_ANGLE = 5e5  # Up to here the multiples of those heads are exact, and need no FMA.
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_ONE_BITS = 0x3FF0000000000000
_SMALLEST_NORMAL = 2.0**-1022
_SIGN_BIT = -(2**63)

# Chebyshev fits (mpmath.chebyfit) to what follows the leading terms of each series. z is the square of the argument.
_EXP = (  # (exp(r) - 1 - r)/r**2 for |r| < log(2)/2
    *(0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330062),
    *(0.0013888888917213717, 0.00019841269863053618, 2.4801521295954376e-05, 2.7557268459997064e-06),
    *(2.7620088445409746e-07, 2.510038549551032e-08),
)
_SINE = (  # (sin(r)/r - 1)/z for |r| < pi/2
    *(-0.16666666666666666, 0.008333333333333316, -0.00019841269841254955, 2.755731921915843e-06),
    *(-2.5052107616384595e-08, 1.6058977272815506e-10, -7.643969031052769e-13, 2.731428986122616e-15),
)
_NEAR_SINE = (  # The same for |r| < pi/4
    *(-0.16666666666666666, 0.008333333333330946, -0.0001984126983675497, 2.755731610068303e-06),
    *(-2.5051131455427946e-08, 1.591810123027412e-10),
)
_NEAR_COSINE = (  # (cos(r) - 1 + z/2)/z**2 for |r| < pi/4
    *(0.041666666666666664, -0.0013888888888887395, 2.4801587298763433e-05, -2.7557317270560326e-07),
    *(2.0876146024689747e-09, -1.1382614868556325e-11),
)
_LOG = (  # (2*atanh(s)/s - 2)/z for |s| < 0.172
    *(0.6666666666666666, 0.4000000000000088, 0.2857142857080323, 0.2222222239180047),
    *(0.18181795630884753, 0.15386240205813478, 0.13268759668560612, 0.13086767009948175),
)
_ARCTANGENT = (  # (atan(t)/t - 1)/z for |t| < tan(pi/8)
    *(-0.3333333333333333, 0.19999999999995516, -0.14285714284665682, 0.11111111015187018),
    *(-0.0909090457530649, 0.07692183125376892, -0.06664510525508936, 0.05858140904866328),
    *(-0.050854078345894844, 0.03923044778479309, -0.019175404711104935),
)
_ARCSINE = (  # (asin(t)/t - 1)/z for |t| < 1/2
    *(0.16666666666666669, 0.07499999999998433, 0.04464285714635543, 0.030381944138531247),
    *(0.02237217294214989, 0.017352392720869973, 0.013971212973552933, 0.011479177415184906),
    *(0.01032281435018578, 0.005457506718640358, 0.01740087944269402, -0.014851887071247204),
    *(0.028757851367421566,),
)
# The same for the two sides of tan's continued fraction, cut after nine terms.
_TANGENT_ABOVE = tuple(n / 34459425 for n in (-4729725, 135135, -990, 1))
_TANGENT_BELOW = tuple(n / 34459425 for n in (-16216200, 945945, -13860, 45))


def polynomial(x: Doubles, coefficients: Sequence[float]) -> Doubles:
    """Lowest power first. Even and odd powers run as two chains, which halves the latency."""
    square = x * x

    def horner(chain: Sequence[float]) -> Doubles:
        result = x.like(chain[-1])
        for coefficient in chain[-2::-1]:
            result = fma(result, square, coefficient)
        return result

    return fma(horner(coefficients[1::2]), x, horner(coefficients[::2]))


def sqrt(x: Doubles) -> Doubles:
    return intrinsic("sqrt", x)


def _power_of_two(rounded: Doubles) -> Doubles:
    """2**k from k + _EXPONENT_ROUNDER."""
    return (rounded.bits() << 52).as_double()


def _split_exponential(x: Doubles, tail: Doubles | None = None) -> tuple[Doubles, Doubles]:
    """(k + _EXPONENT_ROUNDER, e) with exp(x + tail) = 2**k * (1 + e)."""
    rounded = fma(x, 1 / math.log(2), _EXPONENT_ROUNDER)
    k = rounded.rounded() - _EXPONENT_ROUNDER
    r = fma(k, -_LN2[1], fma(k, -_LN2[0], x))
    if tail is not None:
        r = r + tail
    return rounded, fma(r * r, polynomial(r, _EXP), r)


def exp(x: Doubles) -> Doubles:
    rounded, excess = _split_exponential(x)

    def extreme() -> Doubles:
        # 2**k goes in as two factors, so that overflow and subnormal results come out right.
        half = fma(rounded - _EXPONENT_ROUNDER, 0.5, _EXPONENT_ROUNDER)
        first = _power_of_two(half)
        value = fma(excess, first, first) * _power_of_two(rounded - (half - _EXPONENT_ROUNDER))
        return where(x > 710.0, math.inf, where(x < -746.0, 0.0, value))

    scale = _power_of_two(rounded)
    return fma(excess, scale, scale).patched(abs(x) > 708.0, extreme)


def _expm1(x: Doubles) -> Doubles:
    """For |x| < 708."""
    rounded, excess = _split_exponential(x)
    scale = _power_of_two(rounded)
    return fma(excess, scale, scale - 1.0)


def expm1(x: Doubles) -> Doubles:
    return _expm1(x).patched(abs(x) > 708.0, lambda: exp(x) - 1.0)


def _split_logarithm(x: Doubles) -> tuple[Doubles, Doubles, Doubles, Doubles]:
    """(k, f, s, r) for normal x > 0: x = 2**k * (1 + f), s = f/(2 + f) and log(1 + f) = s*(2 + r)."""
    shifted = x.bits().plus_integer(_ONE_BITS - _SQRT_HALF_BITS)
    k = ((shifted >> 52) | x.like(2.0**52).bits()).as_double() - (2.0**52 + 1023)
    f = (shifted & (2**52 - 1)).plus_integer(_SQRT_HALF_BITS).as_double() - 1.0
    s = f / (f + 2.0)
    z = s * s
    return k, f, s, z * polynomial(z, _LOG)


def _normal_logarithm(x: Doubles, doublings: int = 0) -> Doubles:
    """log(x / 2**doublings)."""
    k, f, s, r = _split_logarithm(x)
    k = k - doublings if doublings else k
    return fma(k, _LN2[0], f + fma(s, r - f, k * _LN2[1]))


def log(x: Doubles) -> Doubles:
    def extreme() -> Doubles:
        edge = where(x.equals(0.0), -math.inf, where(x < 0.0, math.nan, x))
        return edge.patched((x > 0.0) & (x < _SMALLEST_NORMAL), lambda: _normal_logarithm(x * 2.0**54, 54))

    return _normal_logarithm(x).patched(~((x >= _SMALLEST_NORMAL) & (x < math.inf)), extreme)


def log1p(x: Doubles) -> Doubles:
    """The logarithm of the rounded sum, corrected to first order for what the rounding lost."""
    total = x + 1.0
    fast = _normal_logarithm(total) + (x - (total.rounded() - 1.0)) / total
    return fast.patched(~((total > 0.0) & (total < math.inf)), lambda: log(total))


def hypot(x: Doubles, y: Doubles) -> Doubles:
    square = fma(x, x, y * y)

    def extreme() -> Doubles:
        scale = where(square > 1.0, 2.0**-600, 2.0**600)
        return sqrt(fma(x * scale, x * scale, (y * scale) * (y * scale))) / scale

    return sqrt(square).patched((square < 1e-290) | (square > 1e290), extreme)


def power(x: Doubles, y: Doubles) -> Doubles:
    """The logarithm is carried in two doubles, because y multiplies its error."""
    k, f, s, r = _split_logarithm(x)
    s_tail = residual(-s, f, fma(s, -2.0, f)) * fma(s, -0.5, 0.5)
    whole, double = k * _LN2[0], s + s
    head = whole + double
    small = fma(s, r, fma(k, _LN2[1], s_tail * fma(r, 3.0, 2.0))) + ((whole - head) + double)
    logarithm = head + small
    product = y * logarithm
    rounded, excess = _split_exponential(product, fma(y, (head - logarithm) + small, residual(y, logarithm, -product)))
    scale = _power_of_two(rounded)
    inside = (x >= _SMALLEST_NORMAL) & (x < math.inf) & (abs(product) < 64.0)
    # libm has pow(1, NaN) = pow(NaN, 0) = 1.
    return fma(excess, scale, scale).patched(~inside, lambda: where(x.is_nan() | y.is_nan(), x + y, x.libm("pow", y)))


def _reduced(x: Doubles, count: Doubles, turns: float = 1.0) -> Doubles:
    """x - count*turns*pi."""
    for part in _PI if x.has_fma else _SHORT_PI:
        x = fma(count, -turns * part, x)
    return x


def _is_far(angle: Doubles) -> Doubles:
    return abs(angle) > (1e9 if angle.has_fma else LARGEST_SHORT_ANGLE)


def _reduced_sine(x: Doubles, turns: Doubles, rounded: Doubles) -> Doubles:
    """sin(x - turns*pi), negated where `rounded` holds an odd number."""
    r = _reduced(x, turns)
    z = r * r
    return (fma(r * z, polynomial(z, _SINE), r).bits() ^ (rounded.bits() << 63)).as_double()


def sin(x: Doubles) -> Doubles:
    rounded = fma(x, 1 / math.pi, _ROUNDER)
    return _reduced_sine(x, rounded.rounded() - _ROUNDER, rounded).patched(_is_far(x), lambda: x.libm("sin"))


def cos(x: Doubles) -> Doubles:
    rounded = fma(x, 1 / math.pi, 0.5) + _ROUNDER
    fast = _reduced_sine(x, (rounded.rounded() - _ROUNDER) - 0.5, rounded)
    return fast.patched(_is_far(x), lambda: x.libm("cos"))


def sine_and_cosine(x: Doubles) -> tuple[Doubles, Doubles]:
    """Both from one reduction to a quadrant, within 2 ulp, for |x| up to LARGEST_SHORT_ANGLE."""
    rounded = fma(x, 2 / math.pi, _ROUNDER)
    r, quadrant = _reduced(x, rounded.rounded() - _ROUNDER, 0.5), rounded.bits()
    z = r * r
    sine = fma(r * z, polynomial(z, _NEAR_SINE), r).bits()
    cosine = (fma(z * z, polynomial(z, _NEAR_COSINE), z * -0.5) + 1.0).bits()
    swap = (sine ^ cosine) & (quadrant & 1).plus_integer(-1)  # Zero in the odd quadrants.
    sign = (quadrant << 62) & _SIGN_BIT
    return (cosine ^ swap ^ sign).as_double(), (sine ^ swap ^ sign ^ (quadrant << 63)).as_double()


def principal_sine_and_cosine(x: Doubles) -> tuple[Doubles, Doubles]:
    """Both for |x| up to pi, as sines of angles within pi/2. With no quadrant to find, they are ready much sooner."""
    size = abs(x)
    supplement, complement = (_PI[0] - size) + _PI[1], (_PI[0] / 2 - size) + _PI[1] / 2
    angles = intrinsic("copysign", where(size < supplement, size, supplement), x), complement
    sine, cosine = (fma(r * (r * r), polynomial(r * r, _SINE), r) for r in angles)
    return sine, cosine


def tan(x: Doubles) -> Doubles:
    rounded = fma(x, 2 / math.pi, _ROUNDER)
    r = _reduced(x, rounded.rounded() - _ROUNDER, 0.5)
    z = r * r
    above, below = fma(r * z, polynomial(z, _TANGENT_ABOVE), r), fma(z, polynomial(z, _TANGENT_BELOW), 1.0)
    is_odd = (x.like(1.0).bits() | (rounded.bits() << 63)).as_double() < 0.0
    fast = where(is_odd, -below, above) / where(is_odd, above, below)
    return fast.patched(_is_far(x), lambda: x.libm("tan"))


def tanh(x: Doubles) -> Doubles:
    excess = _expm1(where(abs(x) > 20.0, 20.0, abs(x)) * 2.0)
    return intrinsic("copysign", excess / (excess + 2.0), x)


def sinh(x: Doubles) -> Doubles:
    excess = _expm1(abs(x))
    fast = intrinsic("copysign", (excess + excess / (excess + 1.0)) * 0.5, x)
    return fast.patched(abs(x) > 700.0, lambda: x.libm("sinh"))


def cosh(x: Doubles) -> Doubles:
    growth = _expm1(abs(x)) + 1.0
    return fma(growth, 0.5, 0.5 / growth).patched(abs(x) > 700.0, lambda: x.libm("cosh"))


def atan(x: Doubles) -> Doubles:
    size = abs(x)
    steep, middle = size > math.sqrt(2) + 1, size > math.sqrt(2) - 1
    t = where(steep, -1.0, where(middle, size - 1.0, size)) / where(steep, size, where(middle, size + 1.0, 1.0))
    turns = where(steep, 0.5, where(middle, 0.25, 0.0))
    z = t * t
    return intrinsic("copysign", fma(turns, _PI[0], fma(t * z, polynomial(z, _ARCTANGENT), turns * _PI[1]) + t), x)


def atan2(y: Doubles, x: Doubles) -> Doubles:
    ratio = y / x
    angle = atan(ratio)
    fast = where(x < 0.0, angle + intrinsic("copysign", _PI[0], y), angle)
    return fast.patched(ratio.is_nan() | x.equals(0.0), lambda: y.libm("atan2", x))


def _half_arcsine(x: Doubles) -> tuple[Doubles, Doubles]:
    """Whether |x| > 1/2, and there acos(|x|)/2, elsewhere asin(|x|)."""
    is_far = abs(x) > 0.5
    z = where(is_far, fma(abs(x), -0.5, 0.5), x * x)
    t = where(is_far, sqrt(z), abs(x))
    return is_far, fma(t * z, polynomial(z, _ARCSINE), t)


def asin(x: Doubles) -> Doubles:
    is_far, angle = _half_arcsine(x)
    return intrinsic("copysign", where(is_far, fma(angle, -2.0, _PI[0] / 2) + _PI[1] / 2, angle), x)


def acos(x: Doubles) -> Doubles:
    is_far, angle = _half_arcsine(x)
    far = where(x < 0.0, fma(angle, -2.0, _PI[1]) + _PI[0], angle + angle)
    return where(is_far, far, (_PI[1] / 2 - intrinsic("copysign", angle, x)) + _PI[0] / 2)


def digamma(x: Doubles) -> Doubles:
    """To about 1e-13, which is enough for the slope of gamma."""
    reflected = x < 0.5
    u = where(reflected, 1.0 - x, x)
    shift = sum((1.0 / (u + k) for k in range(1, 10)), 1.0 / u)
    u = u + 10.0
    z = 1.0 / (u * u)
    value = log(u) - 0.5 / u - z * polynomial(z, [1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132]) - shift
    return where(reflected, value - math.pi / tan(x * math.pi), value)
