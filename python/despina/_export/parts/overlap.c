// Overlap: the pairs of tensors that a binary took to be apart.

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

static footprint footprint_of(const call *self, const interval *steps, reach side) {
  const uint64_t address = self->parameters[side.parameter];
  const span nothing = {0, 0};
  const footprint touched = {side.read < 0 ? nothing : bytes_at(address, steps[side.read]),
                             side.written < 0 ? nothing : bytes_at(address, steps[side.written])};
  return touched;
}

/// Returns the complaint of the first pair that may overlap, or null.
static const char *find_overlap(const call *self, const overlap_guard *guard,
                                bool (*may_be_mapped_twice)(uint64_t address)) {
  interval steps[MAX_STEPS];
  bool is_evaluated = false;
  for (unsigned index = 0; index < guard->pair_count; ++index) {
    const reach a = guard->pairs[index].first, b = guard->pairs[index].second;
    const span a_storage = self->storage[a.parameter], b_storage = self->storage[b.parameter];
    if (!overlap(a_storage, b_storage)) {
      if (!self->is_borrowed[a.parameter] || !self->is_borrowed[b.parameter])
        continue;
      if (may_be_mapped_twice(b_storage.begin) && may_be_mapped_twice(a_storage.begin))
        return guard->pairs[index].complaint;
    }
    if (!is_evaluated)
      evaluate(guard->steps, guard->step_count, self->parameters, self->grid, steps);
    is_evaluated = true;
    if (collide(footprint_of(self, steps, a), a_storage, footprint_of(self, steps, b), b_storage))
      return guard->pairs[index].complaint;
  }
  return NULL;
}
