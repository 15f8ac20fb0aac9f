// Overlap: whether a call keeps apart the tensors that a binary took to be apart.

/// The steps that hold the distance from a parameter's address to each byte that is read through
/// it, and written. Negative if there is none.
typedef struct {
  unsigned parameter;
  int read, written;
} reach;

/// Two parameters, of which neither may be written where the other is read or written.
typedef struct {
  reach first, second;
  const char *complaint;
} disjoint_pair;

typedef struct {
  const step *steps;
  unsigned step_count;
  const disjoint_pair *pairs;
  unsigned pair_count;
} overlap_guard;

static inline bool overlap(span a, span b) {
  return (a.begin > b.begin ? a.begin : b.begin) < (a.end < b.end ? a.end : b.end);
}

static span footprint(const call *self, const interval *steps, unsigned parameter, int number) {
  const span nothing = {0, 0}, storage = self->storage[parameter];
  if (number < 0)
    return nothing;
  const interval distance = steps[number];
  if (distance.low == INT64_MIN || distance.high == INT64_MAX)
    return storage;
  const wide address = self->parameters[parameter];
  wide begin = greatest(address + distance.low, 0);
  wide end = least(address + distance.high + 1, UINT64_MAX);
  // A known reach counts even outside its storage. One this wide tells only a loaded index's type.
  if (end - begin >= (wide)1 << 31) {
    begin = greatest(begin, storage.begin);
    end = least(end, storage.end);
  }
  const span within = {(uint64_t)begin, (uint64_t)end};
  return begin < end ? within : nothing;
}

/// Returns the complaint of the first pair that may overlap, or null.
static const char *find_overlap(const call *self, const overlap_guard *guard) {
  interval steps[MAX_STEPS];
  bool is_evaluated = false;
  for (unsigned index = 0; index < guard->pair_count; ++index) {
    const reach a = guard->pairs[index].first, b = guard->pairs[index].second;
    if (!overlap(self->storage[a.parameter], self->storage[b.parameter]))
      continue;
    if (!is_evaluated)
      is_evaluated = evaluate(guard->steps, guard->step_count, self, steps);
    const span a_written = footprint(self, steps, a.parameter, a.written);
    const span b_written = footprint(self, steps, b.parameter, b.written);
    if (overlap(a_written, b_written) ||
        overlap(a_written, footprint(self, steps, b.parameter, b.read)) ||
        overlap(b_written, footprint(self, steps, a.parameter, a.read)))
      return guard->pairs[index].complaint;
  }
  return NULL;
}
