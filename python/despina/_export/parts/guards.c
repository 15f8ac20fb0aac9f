// Guards: what a binary took on trust, checked by interval arithmetic over the whole grid.

typedef enum {
  STEP_CONSTANT,
  STEP_PARAMETER,
  STEP_NUM_PROGRAMS,
  STEP_BETWEEN,
  STEP_ADD,
  STEP_SUBTRACT,
  STEP_MULTIPLY,
  STEP_DIVIDE,
  STEP_REMAINDER,
  STEP_MIN,
  STEP_MAX
} step_kind;

typedef struct {
  step_kind kind;
  /// A result that may not fit this many signed bits has wrapped, and so may be anything.
  unsigned bits;
  /// Earlier steps.
  unsigned lhs, rhs;
  int64_t immediate;
  bool is_guard; ///< whether its least value must be zero or more
} step;

typedef struct {
  wide low, high;
} interval;

static inline wide least(wide a, wide b) { return a < b ? a : b; }
static inline wide greatest(wide a, wide b) { return a > b ? a : b; }

static inline interval between(wide low, wide high) {
  const interval result = {low, high};
  return result;
}

static inline interval spanning(wide a, wide b, wide c, wide d) {
  return between(least(least(a, b), least(c, d)), greatest(greatest(a, b), greatest(c, d)));
}

static interval quotient_of(interval a, interval b) {
  if (b.low > 0 || b.high < 0)
    return spanning(a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high);
  // The extremes come from dividing by 1 and by -1. Dividing by zero is taken to give zero.
  const wide up = b.high > 0, down = b.low < 0;
  const interval ends = spanning(a.low * up, a.high * up, -a.low * down, -a.high * down);
  return spanning(0, 0, ends.low, ends.high);
}

static interval remainder_of(interval a, interval b) {
  const interval times = quotient_of(a, b), signs = spanning(0, 0, a.low, a.high);
  if (times.low == times.high && (times.low == 0 || b.low == b.high))
    return between(a.low - times.low * b.low, a.high - times.low * b.low);
  if (b.low <= 0 && b.high >= 0)
    return signs;
  const wide largest = greatest(b.high, -b.low) - 1;
  return between(greatest(signs.low, -largest), least(signs.high, largest));
}

static interval combine(step_kind kind, interval a, interval b) {
  switch (kind) {
  case STEP_BETWEEN:
    return between(a.low, greatest(a.low, b.high));
  case STEP_ADD:
    return between(a.low + b.low, a.high + b.high);
  case STEP_SUBTRACT:
    return between(a.low - b.high, a.high - b.low);
  case STEP_MULTIPLY:
    return spanning(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high);
  case STEP_DIVIDE:
    return quotient_of(a, b);
  case STEP_REMAINDER:
    return remainder_of(a, b);
  case STEP_MIN:
    return between(least(a.low, b.low), least(a.high, b.high));
  default:
    return between(greatest(a.low, b.low), greatest(a.high, b.high));
  }
}

/// Writes each step's interval to `results`, and returns whether every guard holds.
static bool evaluate(const step *steps, unsigned count, const call *self, interval *results) {
  for (unsigned index = 0; index < count; ++index) {
    const step *each = &steps[index];
    interval *result = &results[index];
    if (each->kind == STEP_CONSTANT) {
      result->low = result->high = each->immediate;
    } else if (each->kind == STEP_PARAMETER) {
      result->low = result->high = (int64_t)self->parameters[each->immediate];
    } else if (each->kind == STEP_NUM_PROGRAMS) {
      result->low = result->high = self->grid[each->immediate];
    } else {
      const wide limit = (wide)1 << (each->bits - 1);
      *result = combine(each->kind, results[each->lhs], results[each->rhs]);
      if (result->low < -limit || result->high >= limit)
        *result = between(-limit, limit - 1);
    }
    if (each->is_guard && result->low < 0)
      return false;
  }
  return true;
}

/// Axes run innermost first. `base`, `extents` and `byte_strides` name steps.
typedef struct {
  /// In the driver's own numbering.
  unsigned element_type, swizzle;
  unsigned rank, base, extents[5], byte_strides[4];
  uint32_t box[5];
} map_recipe;

typedef struct {
  uint64_t base, extents[5], byte_strides[4];
} map_values;

/// Returns whether the hardware can describe the tensor.
static bool resolve(const map_recipe *recipe, const interval *steps, map_values *map) {
  map->base = (uint64_t)steps[recipe->base].high;
  bool is_legal = map->base != 0 && map->base % 16 == 0;
  for (unsigned axis = 0; axis < recipe->rank; ++axis) {
    const uint64_t extent = map->extents[axis] = (uint64_t)steps[recipe->extents[axis]].high;
    is_legal &= extent >= 1 && extent <= (uint64_t)1 << 32;
  }
  for (unsigned axis = 0; axis + 1 < recipe->rank; ++axis) {
    const uint64_t stride = (uint64_t)steps[recipe->byte_strides[axis]].high;
    map->byte_strides[axis] = stride;
    is_legal &= stride % 16 == 0 && stride < (uint64_t)1 << 40;
  }
  return is_legal;
}
