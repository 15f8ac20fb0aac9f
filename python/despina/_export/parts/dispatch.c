// Dispatch: runs the first binary of the first variant that fits.

typedef struct {
  /// If it refuses code that is for this kind of device, it says why in `reason`.
  despina_status (*start)(void *code, const call *, const char **reason);
  void *code;
  /// Whether it computes its offsets in 64 bits.
  bool is_wide;
} binary;

typedef struct {
  /// Returns what is wrong with the arguments, or null.
  const char *(*bind)(const arguments *, call *);
  const binary *binaries;
  unsigned count;
} variant;

static const char *bind_and_check(const variant *chosen, const arguments *in, call *self) {
  self->count = 0;
  self->is_undefined = self->is_unsized = false;
  const char *reason = chosen->bind(in, self);
  if (self->is_undefined)
    return "its grid or one of its conditions overflows, or divides by zero";
  for (int axis = 0; !reason && axis < 3; ++axis) {
    const int64_t extent = self->wanted_grid[axis];
    if (extent < 0 || extent > (axis ? UINT16_MAX : INT32_MAX))
      reason = "the grid must be from (0, 0, 0) to (2147483647, 65535, 65535)";
    self->grid[axis] = (uint32_t)extent;
  }
  return reason;
}

static despina_status dispatch(const variant *variants, const arguments *in, int device,
                               void *stream, const despina_tensor *wholes, size_t whole_count) {
  const char *reasons[VARIANT_COUNT];
  call self;
  self.device = device;
  self.stream = stream;
  self.wholes = wholes;
  self.whole_count = whole_count;
  message[0] = 0;
  for (unsigned index = 0; index < VARIANT_COUNT; ++index) {
    const variant *chosen = &variants[index];
    if ((reasons[index] = bind_and_check(chosen, in, &self)))
      continue;
    if (!self.grid[0] || !self.grid[1] || !self.grid[2])
      return DESPINA_OK;
    reasons[index] = "it has no code for this device: it was exported for " TARGET_NAMES;
    for (const binary *each = chosen->binaries; each < chosen->binaries + chosen->count; ++each) {
      if (self.is_unsized && !each->is_wide) {
        reasons[index] = "it needs the bytes of each tensor, and of any whole that one is in, to be "
                         "few enough for offsets of 32 bits";
        continue;
      }
      const despina_status status = each->start(each->code, &self, &reasons[index]);
      if (status != DESPINA_REFUSED)
        return status;
    }
  }
  say("no exported variant of '" EXPORT_NAME "' fits the call");
  for (unsigned index = 0; index < VARIANT_COUNT; ++index)
    say("\n  variant %u: %s", index, reasons[index]);
  return DESPINA_REFUSED;
}
