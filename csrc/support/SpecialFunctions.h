// The functions in libdevice that the C library lacks.
#pragma once

namespace despina {

double sinPi(double x);
double cosPi(double x);
/// `exp(x * x) * erfc(x)`
double scaledErfc(double x);
double inverseErf(double y);
double inverseErfc(double y);
/// Modified Bessel functions of the first kind.
double besselI0(double x);
double besselI1(double x);

} // namespace despina
