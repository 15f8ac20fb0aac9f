// Binding: turns a call's arguments into a variant's parameters and grid.

typedef struct {
  int device;
  void *stream;
  unsigned count;
  /// Each parameter's bits. Integers are sign-extended.
  uint64_t parameters[MAX_PARAMETERS];
  /// All that the kernel may reach through each.
  span storage[MAX_PARAMETERS];
  /// Whether that is borrowed: it may be a part of something larger, or be mapped twice.
  bool is_borrowed[MAX_PARAMETERS];
  /// What the caller says that the tensors are views of.
  const despina_tensor *wholes;
  size_t whole_count;
  /// As the arithmetic below gives it, and then once it is known to be a legal grid.
  int64_t wanted_grid[3];
  uint32_t grid[3];
  /// Whether a step of the arithmetic below overflowed or divided by zero.
  bool is_undefined;
  /// Whether a tensor came without its size, or lies in a large whole, so that 32-bit offsets may
  /// not reach all that the kernel may.
  bool is_unsized;
} call;

static __thread char message[2048];

__attribute__((format(printf, 1, 2))) static void say(const char *format, ...) {
  const size_t used = strlen(message);
  va_list values;
  va_start(values, format);
  vsnprintf(message + used, sizeof message - used, format, values);
  va_end(values);
}

static inline void pass_bits(call *self, uint64_t bits) {
  const span nothing = {0, 0};
  self->storage[self->count] = nothing;
  self->is_borrowed[self->count] = false;
  self->parameters[self->count++] = bits;
}

/// `large_bytes` is the distance, in either direction, from which offsets need 64 bits.
static inline void pass_tensor(call *self, despina_tensor tensor, uint64_t large_bytes) {
  const uint64_t address = (uintptr_t)tensor.data;
  const bool is_known = !address || (tensor.bytes && tensor.bytes <= UINT64_MAX - address);
  const span known = {address, address + tensor.bytes}, anywhere = {0, UINT64_MAX};
  span storage = is_known ? known : anywhere;
  bool is_unsized = !is_known, is_borrowed = false;
  for (size_t index = 0; index < self->whole_count; ++index) {
    const uint64_t begin = (uintptr_t)self->wholes[index].data;
    const uint64_t end = begin + self->wholes[index].bytes;
    is_unsized &= address < begin || address > end; // or else it is an empty view
    if (begin <= address && address < end) {
      storage.begin = begin < storage.begin ? begin : storage.begin;
      storage.end = end > storage.end ? end : storage.end;
      self->is_unsized |= address - begin >= large_bytes || end - address >= large_bytes;
      // Offsets that wrap within a tile could span a whole that is nearly twice as long.
      self->is_unsized |= (end - begin) / 31 >= large_bytes / 16;
      is_borrowed |= self->wholes[index].dtype == DESPINA_NONE;
    }
  }
  self->is_unsized |= is_unsized;
  self->storage[self->count] = storage;
  self->is_borrowed[self->count] = is_borrowed;
  self->parameters[self->count++] = address;
}

/// Passes the nearest number of an IEEE 754 format. A tie goes to the even one.
static inline void pass_real(call *self, double value, int exponent_bits, int fraction_bits) {
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const uint64_t infinity = (uint64_t)(2 * bias + 1) << fraction_bits;
  uint64_t bits = isnan(value) ? infinity | (uint64_t)1 << (fraction_bits - 1) : infinity;
  if (isfinite(value)) {
    const int exponent = ilogb(value) > 1 - bias ? ilogb(value) : 1 - bias;
    // The significand's leading one, and a carry out of it, both add to the exponent's field.
    const uint64_t significand = (uint64_t)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
    const uint64_t rounded = ((uint64_t)(exponent + bias - 1) << fraction_bits) + significand;
    bits = rounded < infinity ? rounded : infinity;
  }
  pass_bits(self, bits | (uint64_t)(signbit(value) != 0) << (exponent_bits + fraction_bits));
}

// Python's arithmetic, for grids and conditions.

static inline int64_t undefined(call *self) {
  self->is_undefined = true;
  return 0;
}

static inline int64_t narrow(call *self, wide value) {
  return value < INT64_MIN || value > INT64_MAX ? undefined(self) : (int64_t)value;
}

static inline int64_t add(call *self, wide a, wide b) { return narrow(self, a + b); }
static inline int64_t subtract(call *self, wide a, wide b) { return narrow(self, a - b); }
static inline int64_t multiply(call *self, wide a, wide b) { return narrow(self, a * b); }

static inline int64_t divide(call *self, wide a, wide b) {
  return b ? narrow(self, a / b - (a % b && (a < 0) != (b < 0))) : undefined(self);
}

static inline int64_t modulo(call *self, wide a, wide b) {
  return b ? narrow(self, a % b && (a < 0) != (b < 0) ? a % b + b : a % b) : undefined(self);
}

static inline int64_t shift_left(call *self, wide a, wide b) {
  return b < 0 ? undefined(self) : narrow(self, a * ((wide)1 << (b < 64 ? b : 64)));
}

static inline int64_t shift_right(call *self, wide a, wide b) {
  return b < 0 ? undefined(self) : narrow(self, a >> (b < 64 ? b : 64));
}

static inline int64_t bit_length(wide a) {
  return a ? 64 - __builtin_clzll((uint64_t)(a < 0 ? -a : a)) : 0;
}
