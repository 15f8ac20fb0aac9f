// libdevice for the host. This file is no part of the extension: it is compiled to bitcode, and
// linked into the kernels that call it. It may use nothing but the C and math libraries.
//
// A `float` function is its `double` twin, rounded. Math.cpp does inline what is one instruction.

#include "support/SpecialFunctions.cpp"

#include <bit>
#include <cfenv>
#include <cstdint>
#include <limits>

using namespace despina;
using std::numbers::sqrt2;

#define DEFINE(name, Result, parameters, ...)                                                      \
  extern "C" Result __nv_##name parameters { return static_cast<Result>(__VA_ARGS__); }
#define REAL(name, parameters, ...)                                                                \
  DEFINE(name, double, parameters(double), __VA_ARGS__)                                            \
  DEFINE(name##f, float, parameters(float), __VA_ARGS__)
#define X(Real) (Real x)
#define XY(Real) (Real x, Real y)
#define XYZ(Real) (Real x, Real y, Real z)
#define XYZW(Real) (Real x, Real y, Real z, Real w)
#define XN(Real) (Real x, int32_t n)
#define NX(Real) (int32_t n, Real x)
#define UNARY(name) REAL(name, X, name(double{x}))
#define BINARY(name) REAL(name, XY, name(double{x}, double{y}))

namespace {

double logGamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double norm(double x, double y, double z = 0, double w = 0) {
  return hypot(hypot(x, y), hypot(z, w));
}

/// `whole`, clamped to the type's range. NaN gives zero.
template <typename Integer>
Integer saturate(double whole) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(whole))
    return 0;
  if (whole >= std::ldexp(1.0, Limits::digits))
    return Limits::max();
  return whole <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<Integer>(whole);
}

int32_t exponentOf(double x) { return x == 0 || std::isnan(x) ? INT32_MIN : ilogb(x); }

uint32_t permuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (unsigned i = 0; i < 4; ++i)
    result |= (bytes >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

double upperHalf(double x) { return std::bit_cast<double>(std::bit_cast<uint64_t>(x) >> 32 << 32); }

int64_t low24(uint32_t x) { return static_cast<int32_t>(x << 8) >> 8; }

} // namespace

// clang-format off
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(cos)
UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp10) UNARY(exp2) UNARY(expm1) UNARY(j0)
UNARY(j1) UNARY(log) UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(logb) UNARY(sin) UNARY(sinh)
UNARY(tan) UNARY(tanh) UNARY(tgamma) UNARY(y0) UNARY(y1)
BINARY(atan2) BINARY(fdim) BINARY(fmod) BINARY(hypot) BINARY(pow) BINARY(remainder)

REAL(cospi, X, cosPi(x))
REAL(sinpi, X, sinPi(x))
REAL(cyl_bessel_i0, X, besselI0(x))
REAL(cyl_bessel_i1, X, besselI1(x))
REAL(erfcinv, X, inverseErfc(x))
REAL(erfcx, X, scaledErfc(x))
REAL(erfinv, X, inverseErf(x))
REAL(lgamma, X, logGamma(x))
REAL(normcdf, X, erfc(-x / sqrt2) / 2)
REAL(normcdfinv, X, 0 - sqrt2 * inverseErfc(2.0 * x))
REAL(rcbrt, X, 1 / cbrt(double{x}))
REAL(nextafter, XY, std::nextafter(x, y))
REAL(rhypot, XY, 1 / norm(x, y))
REAL(norm3d, XYZ, norm(x, y, z))
REAL(rnorm3d, XYZ, 1 / norm(x, y, z))
REAL(norm4d, XYZW, norm(x, y, z, w))
REAL(rnorm4d, XYZW, 1 / norm(x, y, z, w))
REAL(ldexp, XN, ldexp(double{x}, n))
REAL(scalbn, XN, ldexp(double{x}, n))
REAL(powi, XN, pow(double{x}, static_cast<double>(n)))
REAL(jn, NX, n < 0 ? NAN : jn(n, x))
REAL(yn, NX, n < 0 ? NAN : yn(n, x))

DEFINE(ilogb, int32_t, (double x), exponentOf(x))
DEFINE(ilogbf, int32_t, (float x), exponentOf(x))
DEFINE(llrint, int64_t, (double x), saturate<int64_t>(rint(x)))
DEFINE(llrintf, int64_t, (float x), saturate<int64_t>(rintf(x)))
DEFINE(llround, int64_t, (double x), saturate<int64_t>(round(x)))
DEFINE(llroundf, int64_t, (float x), saturate<int64_t>(roundf(x)))
DEFINE(frsqrt_rn, float, (float x), 1 / sqrt(double{x}))
DEFINE(rcp64h, double, (double x), upperHalf(1 / upperHalf(x)))

DEFINE(double2loint, uint32_t, (double x), std::bit_cast<uint64_t>(x))
DEFINE(double2hiint, uint32_t, (double x), std::bit_cast<uint64_t>(x) >> 32)
DEFINE(hiloint2double, double, XY(uint32_t), std::bit_cast<double>(uint64_t{x} << 32 | y))
DEFINE(byte_perm, uint32_t, XYZ(uint32_t), permuteBytes(x, y, z))
DEFINE(ffs, int32_t, (uint32_t x), x ? std::countr_zero(x) + 1 : 0)
DEFINE(ffsll, int32_t, (uint64_t x), x ? std::countr_zero(x) + 1 : 0)
DEFINE(hadd, int32_t, XY(int32_t), (int64_t{x} + y) >> 1)
DEFINE(rhadd, int32_t, XY(int32_t), (int64_t{x} + y + 1) >> 1)
DEFINE(uhadd, uint32_t, XY(uint32_t), (uint64_t{x} + y) >> 1)
DEFINE(urhadd, uint32_t, XY(uint32_t), (uint64_t{x} + y + 1) >> 1)
DEFINE(sad, uint32_t, XYZ(int32_t), std::abs(int64_t{x} - y) + z)
DEFINE(usad, uint32_t, XYZ(uint32_t), (x > y ? x - y : y - x) + z)
DEFINE(mul24, int32_t, XY(uint32_t), low24(x) * low24(y))
DEFINE(umul24, uint32_t, XY(uint32_t), (x & 0xffffff) * (y & 0xffffff))
DEFINE(mulhi, int32_t, XY(int32_t), int64_t{x} * y >> 32)
DEFINE(umulhi, uint32_t, XY(uint32_t), uint64_t{x} * y >> 32)
DEFINE(mul64hi, int64_t, XY(int64_t), __int128_t{x} * y >> 64)
DEFINE(umul64hi, uint64_t, XY(uint64_t), __uint128_t{x} * y >> 64)

// Functions whose names end in a rounding mode.

#define TO_INTEGER(name, Integer, Real)                                                            \
  DEFINE(name##_rn, Integer, (Real x), saturate<Integer>(std::rint(x)))                            \
  DEFINE(name##_rz, Integer, (Real x), saturate<Integer>(std::trunc(x)))                           \
  DEFINE(name##_rd, Integer, (Real x), saturate<Integer>(std::floor(x)))                           \
  DEFINE(name##_ru, Integer, (Real x), saturate<Integer>(std::ceil(x)))

TO_INTEGER(float2int, int32_t, float)   TO_INTEGER(float2uint, uint32_t, float)
TO_INTEGER(float2ll, int64_t, float)    TO_INTEGER(float2ull, uint64_t, float)
TO_INTEGER(double2int, int32_t, double) TO_INTEGER(double2uint, uint32_t, double)
TO_INTEGER(double2ll, int64_t, double)  TO_INTEGER(double2ull, uint64_t, double)

#pragma STDC FENV_ACCESS ON

#define IN_MODE(name, mode, Real, parameters, ...)                                                 \
  extern "C" Real __nv_##name parameters {                                                         \
    const int saved = fegetround();                                                                \
    fesetround(mode);                                                                              \
    const volatile Real result = static_cast<Real>(__VA_ARGS__);                                   \
    fesetround(saved);                                                                             \
    return result;                                                                                 \
  }
#define ROUNDED(name, ...)                                                                         \
  IN_MODE(name##_rn, FE_TONEAREST, __VA_ARGS__) IN_MODE(name##_rz, FE_TOWARDZERO, __VA_ARGS__)     \
  IN_MODE(name##_rd, FE_DOWNWARD, __VA_ARGS__)  IN_MODE(name##_ru, FE_UPWARD, __VA_ARGS__)
#define ARITHMETIC(name, parameters, ...)                                                          \
  ROUNDED(f##name, float, parameters(float), __VA_ARGS__)                                          \
  ROUNDED(d##name, double, parameters(double), __VA_ARGS__)
// A long double holds every source exactly.
#define TO_REAL(name, Real, Source) ROUNDED(name, Real, (Source x), static_cast<long double>(x))

ARITHMETIC(add, XY, x + y) ARITHMETIC(sub, XY, x - y) ARITHMETIC(mul, XY, x * y)
ARITHMETIC(div, XY, x / y) ARITHMETIC(rcp, X, 1 / x)
ROUNDED(fsqrt, float, X(float), sqrtf(x))        ROUNDED(dsqrt, double, X(double), sqrt(x))
ROUNDED(fmaf, float, XYZ(float), fmaf(x, y, z))  ROUNDED(fma, double, XYZ(double), fma(x, y, z))
TO_REAL(double2float, float, double)
TO_REAL(int2float, float, int32_t)   TO_REAL(uint2float, float, uint32_t)
TO_REAL(ll2float, float, int64_t)    TO_REAL(ull2float, float, uint64_t)
TO_REAL(int2double, double, int32_t) TO_REAL(uint2double, double, uint32_t)
TO_REAL(ll2double, double, int64_t)  TO_REAL(ull2double, double, uint64_t)
// clang-format on
