#include "gpu/layout/LinearMap.h"

#include "support/Error.h"

namespace despina::gpu {

LinearMap LinearMap::identity(unsigned bits) {
  LinearMap map;
  for (unsigned bit = 0; bit < bits; ++bit)
    map.append(1U << bit);
  return map;
}

uint32_t LinearMap::operator()(uint32_t input) const {
  uint32_t output = 0;
  for (unsigned bit = 0; bit < bits(); ++bit)
    if (input >> bit & 1)
      output ^= basis[bit];
  return output;
}

LinearMap LinearMap::then(const LinearMap &next) const {
  LinearMap map;
  for (uint32_t image : basis)
    map.append(next(image));
  return map;
}

LinearMap LinearMap::joined(const LinearMap &high) const {
  LinearMap map = *this;
  map.basis.append(high.basis);
  return map;
}

// Gauss-Jordan elimination: the steps that turn the images into the identity turn the identity
// into the inverse.
LinearMap LinearMap::inverse() const {
  Basis images = basis;
  LinearMap inputs = identity(bits());
  for (unsigned bit = 0; bit < bits(); ++bit) {
    unsigned pivot = bit;
    while (pivot < bits() && !(images[pivot] >> bit & 1))
      ++pivot;
    require(pivot < bits(), "only a one-to-one map has an inverse");
    std::swap(images[bit], images[pivot]);
    std::swap(inputs.basis[bit], inputs.basis[pivot]);
    for (unsigned other = 0; other < bits(); ++other) {
      if (other != bit && images[other] >> bit & 1) {
        images[other] ^= images[bit];
        inputs.basis[other] ^= inputs.basis[bit];
      }
    }
  }
  return inputs;
}

unsigned LinearMap::rank() const {
  Basis independent;
  for (uint32_t image : basis) {
    for (uint32_t known : independent)
      image = std::min(image, image ^ known);
    if (image)
      independent.push_back(image);
  }
  return independent.size();
}

uint32_t LinearMap::outputMask() const {
  uint32_t mask = 0;
  for (uint32_t image : basis)
    mask |= image;
  return mask;
}

uint32_t LinearMap::ignoredMask() const {
  uint32_t mask = 0;
  for (unsigned bit = 0; bit < bits(); ++bit)
    if (!basis[bit])
      mask |= 1U << bit;
  return mask;
}

} // namespace despina::gpu
