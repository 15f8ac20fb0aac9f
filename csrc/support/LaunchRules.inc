// Launch rules: whether a binary may run a launch, and how it gets its parameters.
//
// This is C. Despina's launcher includes it, and each export holds a copy, so the two cannot
// disagree. It needs <stdbool.h> and <stdint.h>.

// Guards: what a binary took on trust, checked by interval arithmetic over the whole grid.

/// The signed integers from `low` to `high`, both included.
typedef struct __attribute__((may_alias)) {
  int64_t low, high;
} interval;

enum {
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
};

/// One step of a straight-line program over a kernel's parameters and its grid.
typedef struct __attribute__((may_alias)) {
  uint8_t op;
  /// A result that may not fit this many signed bits has wrapped, and so may be anything.
  uint8_t bits;
  /// Earlier steps.
  uint32_t lhs, rhs;
  int64_t immediate;
} step;

__extension__ typedef __int128 wide;

/// An interval of true results, before any wrap around.
typedef struct {
  wide low, high;
} exact_interval;

static inline wide least(wide a, wide b) { return a < b ? a : b; }
static inline wide greatest(wide a, wide b) { return a > b ? a : b; }

static inline exact_interval between(wide low, wide high) {
  const exact_interval result = {low, high};
  return result;
}

static inline exact_interval spanning(wide a, wide b, wide c, wide d) {
  return between(least(least(a, b), least(c, d)), greatest(greatest(a, b), greatest(c, d)));
}

static inline exact_interval quotient_of(exact_interval a, exact_interval b) {
  if (b.low > 0 || b.high < 0)
    return spanning(a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high);
  // The extremes come from dividing by 1 and by -1. Dividing by zero is taken to give zero.
  const wide up = b.high > 0, down = b.low < 0;
  const exact_interval ends = spanning(a.low * up, a.high * up, -a.low * down, -a.high * down);
  return spanning(0, 0, ends.low, ends.high);
}

static inline exact_interval remainder_of(exact_interval a, exact_interval b) {
  const exact_interval times = quotient_of(a, b), signs = spanning(0, 0, a.low, a.high);
  if (times.low == times.high && (times.low == 0 || b.low == b.high))
    return between(a.low - times.low * b.low, a.high - times.low * b.low);
  if (b.low <= 0 && b.high >= 0)
    return signs;
  const wide largest = greatest(b.high, -b.low) - 1;
  return between(greatest(signs.low, -largest), least(signs.high, largest));
}

static inline exact_interval combine_exactly(unsigned op, exact_interval a, exact_interval b) {
  switch (op) {
  case STEP_BETWEEN: // It is empty only for a loop with no iteration, where any answer will do.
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

/// Bounds a step that has two operands, on signed integers of `bits` bits.
static inline interval combine(unsigned op, interval a, interval b, unsigned bits) {
  const exact_interval exact = combine_exactly(op, between(a.low, a.high), between(b.low, b.high));
  const int64_t most = (int64_t)(((uint64_t)1 << (bits - 1)) - 1);
  const interval any = {-most - 1, most}, result = {(int64_t)exact.low, (int64_t)exact.high};
  return exact.low < any.low || exact.high > any.high ? any : result;
}

/// Writes each step's interval to `results`. Integer parameters arrive sign-extended.
static inline void evaluate(const step *steps, unsigned count, const uint64_t *parameters,
                            const uint32_t *grid, interval *results) {
  for (unsigned index = 0; index < count; ++index) {
    const step *each = &steps[index];
    interval *result = &results[index];
    if (each->op == STEP_CONSTANT)
      result->low = result->high = each->immediate;
    else if (each->op == STEP_PARAMETER)
      result->low = result->high = (int64_t)parameters[each->immediate];
    else if (each->op == STEP_NUM_PROGRAMS)
      result->low = result->high = grid[each->immediate];
    else
      *result = combine(each->op, results[each->lhs], results[each->rhs], each->bits);
  }
}

/// Whether none of the steps that `numbers` lists can be negative.
static inline bool are_non_negative(const interval *steps, const uint32_t *numbers,
                                    unsigned count) {
  for (unsigned index = 0; index < count; ++index)
    if (steps[numbers[index]].low < 0)
      return false;
  return true;
}

static inline uint64_t programs_in(const uint32_t *grid) {
  return (uint64_t)grid[0] * grid[1] * grid[2];
}

/// A kernel that has `resident_programs` loops over the grid itself, and counts in 32 bits.
/// Any other starts `cluster_blocks` along the first axis for each program.
static inline bool can_count_programs(const uint32_t *grid, uint32_t resident_programs,
                                      uint32_t cluster_blocks) {
  return (resident_programs ? programs_in(grid) : (uint64_t)grid[0] * cluster_blocks) <= INT32_MAX;
}

// Tensor maps. Axes run innermost first, and the innermost has no stride.

enum { MAX_MAP_RANK = 5 };

typedef struct {
  uint64_t base, extents[MAX_MAP_RANK], byte_strides[MAX_MAP_RANK - 1];
} map_values;

/// Takes the greatest value of each step that `base`, `extents` and `byte_strides` name. Returns
/// whether the values are within the limits of cuTensorMapEncodeTiled.
static inline bool resolve_map(const interval *steps, unsigned rank, uint32_t base,
                               const uint32_t *extents, const uint32_t *byte_strides,
                               map_values *map) {
  map->base = (uint64_t)steps[base].high;
  bool is_legal = map->base != 0 && map->base % 16 == 0;
  for (unsigned axis = 0; axis < rank; ++axis) {
    const uint64_t extent = map->extents[axis] = (uint64_t)steps[extents[axis]].high;
    is_legal &= extent >= 1 && extent <= (uint64_t)1 << 32;
  }
  for (unsigned axis = 0; axis + 1 < rank; ++axis) {
    const uint64_t stride = map->byte_strides[axis] = (uint64_t)steps[byte_strides[axis]].high;
    is_legal &= stride % 16 == 0 && stride < (uint64_t)1 << 40;
  }
  return is_legal;
}

// Overlap: whether a launch keeps apart the tensors that a binary took to be apart.

/// The addresses from `begin` up to, but not including, `end`.
typedef struct {
  uint64_t begin, end;
} span;

/// What a launch may touch through one parameter.
typedef struct {
  span read, written;
} footprint;

static inline span common(span a, span b) {
  const span both = {a.begin > b.begin ? a.begin : b.begin, a.end < b.end ? a.end : b.end};
  return both;
}

static inline bool overlap(span a, span b) { return common(a, b).begin < common(a, b).end; }

/// The bytes at each `distance` from `address`. All of memory, if the distance has no bound.
static inline span bytes_at(uint64_t address, interval distance) {
  const wide begin = (wide)address + distance.low, end = (wide)address + distance.high + 1;
  const span bounded = {(uint64_t)least(greatest(begin, 0), UINT64_MAX),
                        (uint64_t)least(greatest(end, 0), UINT64_MAX)};
  const span anywhere = {0, UINT64_MAX};
  return distance.low == INT64_MIN || distance.high == INT64_MAX ? anywhere : bounded;
}

/// A known reach counts even where it leaves its storage, which may be a part of another. One of
/// 2 GiB or more tells only the type of a loaded index.
static inline span counted_reach(span reach, span storage) {
  return reach.end - reach.begin < (uint64_t)1 << 31 ? reach : common(reach, storage);
}

/// Whether one of two tensors may be written where the other is read or written.
static inline bool collide(footprint a, span a_storage, footprint b, span b_storage) {
  const span a_written = counted_reach(a.written, a_storage);
  const span b_written = counted_reach(b.written, b_storage);
  return overlap(a_written, b_written) || overlap(a_written, counted_reach(b.read, b_storage)) ||
         overlap(b_written, counted_reach(a.read, a_storage));
}

// Early starts: programmatic dependent launch.

/// As `EarlyStart` numbers them.
enum { EARLY_NEVER, EARLY_ON_REQUEST, EARLY_ALWAYS };

/// Whether a launch may start before the kernel before it has ended. `is_asked` is `launch_pdl`.
/// Only since CUDA 12.3 can a graph hold such a launch.
static inline bool starts_early(unsigned early_start, bool is_asked, bool is_captured,
                                int driver_version) {
  if (early_start == EARLY_NEVER || (is_captured && driver_version < 12030))
    return false;
  return is_asked || early_start == EARLY_ALWAYS;
}

// Parameters: the kernel's own come first, then the grid if it loops over that, then tensor maps.

/// The most pointers that `pack_parameters` writes beyond the kernel's own.
enum { GRID_PARAMETERS = 3 };

/// Points `packed` at each parameter's value, and returns where the tensor maps' pointers go.
/// `blocks` gets the grid to start, on a GPU that has `processors` SMs.
static inline void **pack_parameters(const uint64_t *parameters, unsigned count,
                                     const uint32_t *grid, uint32_t resident_programs,
                                     uint32_t cluster_blocks, unsigned processors, void **packed,
                                     uint32_t *blocks) {
  // The host is little-endian, so a narrow parameter is at the start of its slot.
  for (unsigned index = 0; index < count; ++index)
    *packed++ = (void *)&parameters[index];
  for (unsigned axis = 0; axis < 3; ++axis)
    blocks[axis] = resident_programs ? 1 : grid[axis];
  blocks[0] *= cluster_blocks;
  if (resident_programs) {
    for (unsigned axis = 0; axis < GRID_PARAMETERS; ++axis)
      *packed++ = (void *)&grid[axis];
    const uint64_t programs = programs_in(grid), room = (uint64_t)processors * resident_programs;
    const uint64_t clusters = (programs + cluster_blocks - 1) / cluster_blocks;
    blocks[0] *= (uint32_t)(clusters < room / cluster_blocks ? clusters : room / cluster_blocks);
  }
  return packed;
}
