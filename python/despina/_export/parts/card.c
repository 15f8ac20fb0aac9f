// Card: loads a GPU binary, and queues it with its hidden parameters.

/// A binary as one context has loaded it.
typedef struct loaded {
  unsigned long long context;
  void *function;
  struct loaded *earlier;
} loaded;

/// Axes run innermost first. `base`, `extents` and `byte_strides` name steps.
typedef struct {
  /// In the driver's own numbering.
  unsigned element_type, promotion, fill, swizzle;
  uint32_t rank, base, extents[MAX_MAP_RANK], byte_strides[MAX_MAP_RANK - 1], box[MAX_MAP_RANK];
} map_recipe;

typedef uint32_t step_number;

typedef struct {
  const char *entry, *cubin, *ptx;
  /// The oldest chip that runs it, and whether no newer one does.
  int chip;
  bool is_chip_specific;
  unsigned threads, shared_bytes;
  /// If not zero, the kernel loops over the grid itself, and this many copies fit on a processor.
  unsigned resident_programs;
  unsigned cluster_blocks;
  unsigned early_start;
  /// `launch_cooperative_grid` and `launch_pdl`.
  bool is_cooperative, is_dependent;
  overlap_guard apart;
  const step *steps;
  unsigned step_count;
  const step_number *non_negative;
  unsigned non_negative_count;
  const map_recipe *maps;
  unsigned map_count;
  loaded *latest;
} card_code;

typedef struct {
  __attribute__((aligned(64))) uint64_t opaque[16];
} tensor_map;

static void load_function(card_code *code, unsigned long long context) {
  enum { PORTABLE_CLUSTER_BLOCKS = 8, FUNCTION_ALLOWS_LARGE_CLUSTERS = 14 };
  void *module = NULL, *function = NULL;
  loaded *entry = (loaded *)malloc(sizeof *entry);
  // A driver refuses a cubin for another chip or from a newer assembler, but assembles PTX itself.
  const bool has_cubin = driver.cuModuleLoadDataEx(&module, code->cubin, 0, NULL, NULL) == 0;
  if (succeeds(entry ? 0 : OUT_OF_MEMORY, "load the code") &&
      (has_cubin ||
       succeeds(driver.cuModuleLoadDataEx(&module, code->ptx, 0, NULL, NULL), "load the code")) &&
      succeeds(driver.cuModuleGetFunction(&function, module, code->entry), "find the kernel") &&
      succeeds(driver.cuFuncSetAttribute(function, FUNCTION_SHARED_BYTES, (int)code->shared_bytes),
               "reserve shared memory") &&
      (code->cluster_blocks <= PORTABLE_CLUSTER_BLOCKS ||
       succeeds(driver.cuFuncSetAttribute(function, FUNCTION_ALLOWS_LARGE_CLUSTERS, 1),
                "allow large clusters"))) {
    const loaded made = {context, function, code->latest};
    *entry = made;
    __atomic_store_n(&code->latest, entry, __ATOMIC_RELEASE);
  } else {
    free(entry);
  }
}

static void *function_in(card_code *code, unsigned long long context) {
  for (loaded *each = __atomic_load_n(&code->latest, __ATOMIC_ACQUIRE); each; each = each->earlier)
    if (each->context == context)
      return each->function;
  return NULL;
}

/// The kernel in the current context. Null after an error.
static void *find_kernel(card_code *code) {
  unsigned long long context = 0;
  if (!succeeds(driver.cuCtxGetId(NULL, &context), "read the context"))
    return NULL;
  void *function = function_in(code, context);
  if (function)
    return function;
  pthread_mutex_lock(&opening);
  if (!function_in(code, context))
    load_function(code, context);
  pthread_mutex_unlock(&opening);
  return function_in(code, context);
}

/// Whether `current`, which may be a green context, is on the card and owns the stream.
static bool may_stay_in(void *current, const card *device, void *stream) {
  int handle = 0;
  void *owner = NULL;
  return current == device->context ||
         (current && driver.cuCtxGetDevice(&handle) == 0 && handle == device->handle &&
          driver.cuStreamGetCtx(stream, &owner) == 0 && owner == current);
}

static bool pointer_is(int attribute, uint64_t address) {
  uint64_t truth = 0;
  void *answer = &truth;
  return driver.cuPointerGetAttributes(1, &attribute, &answer, address) == 0 && truth != 0;
}

/// Unlike what `cuMemMap` maps, what `cuMemAlloc` gives has one address in a process.
static bool may_be_mapped(uint64_t address) {
  return !pointer_is(POINTER_IS_ALLOCATED, address) && !pointer_is(POINTER_IS_MANAGED, address);
}

/// Returns the guard that fails. If none does, the tensor maps' values are in `maps`.
static const char *check_guards(const card_code *code, const call *self, map_values *maps) {
  interval steps[MAX_STEPS];
  const char *complaint = find_overlap(self, &code->apart, may_be_mapped);
  if (complaint)
    return complaint;
  if (!can_count_programs(self->grid, code->resident_programs, code->cluster_blocks))
    return "a launch guard fails: the grid has too many programs";
  evaluate(code->steps, code->step_count, self->parameters, self->grid, steps);
  if (!are_non_negative(steps, code->non_negative, code->non_negative_count))
    return "a launch guard fails: an index may be negative, wrap around or leave its row";
  for (unsigned index = 0; index < code->map_count; ++index) {
    const map_recipe *map = &code->maps[index];
    if (!resolve_map(steps, map->rank, map->base, map->extents, map->byte_strides, &maps[index]))
      return "a launch guard fails: no tensor map can describe a tensor's extents and strides";
  }
  return NULL;
}

static bool encode(const map_recipe *recipe, const map_values *values, tensor_map *map) {
  enum { NO_INTERLEAVE = 0 };
  static const uint32_t unit_steps[5] = {1, 1, 1, 1, 1};
  return succeeds(driver.cuTensorMapEncodeTiled(
                      map, recipe->element_type, recipe->rank, (void *)(uintptr_t)values->base,
                      values->extents, values->byte_strides, recipe->box, unit_steps, NO_INTERLEAVE,
                      recipe->swizzle, recipe->promotion, recipe->fill),
                  "encode a tensor map");
}

/// The default stream cannot be captured.
static bool is_capturing(void *stream) {
  int status = 0;
  return stream && (driver.cuStreamIsCapturing(stream, &status) != 0 || status != 0);
}

static bool enqueue(card_code *code, const call *self, const card *device,
                    const map_values *values) {
  void *function = find_kernel(code);
  if (!function)
    return false;
  void *parameters[MAX_PARAMETERS + MAX_MAPS + (int)GRID_PARAMETERS];
  uint32_t blocks[3];
  void **next =
      pack_parameters(self->parameters, self->count, self->grid, code->resident_programs,
                      code->cluster_blocks, (unsigned)device->processors, parameters, blocks);
  const unsigned x = blocks[0], y = blocks[1], z = blocks[2];
  tensor_map maps[MAX_MAPS];
  for (unsigned index = 0; index < code->map_count; ++index) {
    if (!encode(&code->maps[index], &values[index], &maps[index]))
      return false;
    *next++ = &maps[index];
  }
  const unsigned threads = code->threads, bytes = code->shared_bytes;
  static const launch_attribute early = {LAUNCH_MAY_START_EARLY, {1}};
  const bool is_early = starts_early(code->early_start, code->is_dependent,
                                     is_capturing(self->stream), device->driver_version);
  const launch_config config = {{x, y, z}, {threads, 1, 1}, bytes, self->stream, &early, is_early};
  return succeeds(code->is_cooperative
                      ? driver.cuLaunchCooperativeKernel(function, x, y, z, threads, 1, 1, bytes,
                                                         self->stream, parameters)
                      : driver.cuLaunchKernelEx(&config, function, parameters, NULL),
                  "launch the kernel");
}

static despina_status start_on_card(void *erased, const call *self, const char **reason) {
  card_code *code = (card_code *)erased;
  if (self->device < 0 || self->device >= MAX_CARDS)
    return DESPINA_REFUSED;
  const card *device = find_card(self->device);
  if (!device)
    return DESPINA_FAILED;
  if (code->is_chip_specific ? device->chip != code->chip : device->chip < code->chip)
    return DESPINA_REFUSED;
  map_values maps[MAX_MAPS];
  const char *objection = code->shared_bytes > (unsigned)device->shared_bytes
                              ? "it needs more shared memory than this GPU has"
                              : check_guards(code, self, maps);
  if (objection) {
    *reason = objection;
    return DESPINA_REFUSED;
  }

  void *current = NULL;
  if (!succeeds(driver.cuCtxGetCurrent(&current), "read the context"))
    return DESPINA_FAILED;
  const bool stays = may_stay_in(current, device, self->stream);
  if (!stays && !succeeds(driver.cuCtxSetCurrent(device->context), "enter the GPU's context"))
    return DESPINA_FAILED;
  const bool is_queued = enqueue(code, self, device, maps);
  if (!stays)
    driver.cuCtxSetCurrent(current);
  return is_queued ? DESPINA_OK : DESPINA_FAILED;
}
