// Host: runs a CPU binary's programs on threads that last as long as the launch.

#include <fcntl.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>

__attribute__((unused)) static bool has_avx_vnni(void) {
  static int known = -1; // asking traps in a virtual machine
  int has = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (has < 0) {
    unsigned a = 0, b, c, d;
    has = __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a >> 4 & 1);
    __atomic_store_n(&known, has, __ATOMIC_RELAXED);
  }
  return has;
}
#else
#include <sys/auxv.h>
#endif

enum {
  SCRATCH_ALIGNMENT = 64,
  /// Starting a thread takes a few times less than this, so less work does not repay it.
  NANOSECONDS_PER_THREAD = 100000,
  /// How many ranges of programs a thread takes if all are equally quick.
  RANGES_PER_THREAD = 8,
  /// If every running program has waited this often, they may need one that has no thread yet.
  PATIENCE = 1000,
  /// A loop that will give up says so. After this many tries it has all the other programs started,
  /// if a card could hold them, and rests each time that its tries have doubled.
  RETRYING = 2,
  RETRIES_ALONE = 32,
  MOST_RESIDENT = 8192,
  RESPITE_NANOSECONDS = 200000
};

typedef struct worker worker;
typedef struct team team;

struct worker {
  // The compiled code reads these.
  const uint64_t *parameters;
  const span *storage;
  void *scratch;
  void (*print)(worker *, const char *format, ...);
  void (*fail)(worker *, uint32_t assertion, uint64_t program, uint64_t element);
  int32_t (*wait)(worker *, int32_t kind);
  int32_t (*lock)(worker *, uint64_t page);
  int32_t (*may_write)(worker *, uint64_t first, uint64_t last);
  uint32_t grid[3];

  team *owner;
  uint64_t waits, retries;
  pthread_t thread;
  worker *earlier;
};

/// Runs the programs numbered from `first` up to, but not including, `last`.
typedef int32_t host_entry(worker *, uint64_t first, uint64_t last);
typedef const char *assertion_text;

typedef struct {
  host_entry *entry;
  bool (*is_supported)(void);
  uint64_t scratch_bytes;
  /// Whether a program may wait for another. They are then handed out one at a time.
  bool waits;
  overlap_guard apart;
  const assertion_text *assertions;
  unsigned assertion_count;
  /// What one program took in the latest launch. Zero before the first.
  uint64_t nanoseconds;
} host_code;

struct team {
  const host_code *code;
  const call *request;
  uint64_t programs, range, next;
  /// The threads whose program has not yet run out of patience.
  int64_t patient;
  /// Guards the rest.
  pthread_mutex_t mutex;
  worker *latest;
  const char *failure;
  uint64_t failed_program;
};

static void stop(team *all, const char *failure, uint64_t program) {
  pthread_mutex_lock(&all->mutex);
  if (!all->failure) {
    all->failed_program = program;
    __atomic_store_n(&all->failure, failure, __ATOMIC_RELAXED);
  }
  pthread_mutex_unlock(&all->mutex);
}

static bool is_stopped(team *all) { return __atomic_load_n(&all->failure, __ATOMIC_RELAXED); }

static void on_print(worker *self, const char *format, ...) {
  (void)self;
  va_list values;
  va_start(values, format);
  vprintf(format, values);
  va_end(values);
  fflush(stdout);
}

static void on_failure(worker *self, uint32_t assertion, uint64_t program, uint64_t element) {
  (void)element;
  stop(self->owner, self->owner->code->assertions[assertion], program);
}

/// Returns how many programs it ran.
static uint64_t work(worker *self) {
  team *all = self->owner;
  uint64_t done = 0;
  while (!is_stopped(all)) {
    const uint64_t first = __atomic_fetch_add(&all->next, all->range, __ATOMIC_RELAXED);
    if (first >= all->programs)
      break;
    const uint64_t last = all->programs - first < all->range ? all->programs : first + all->range;
    self->waits = self->retries = 0;
    all->code->entry(self, first, last);
    if (self->waits >= PATIENCE)
      __atomic_add_fetch(&all->patient, 1, __ATOMIC_RELAXED);
    done += last - first;
  }
  return done;
}

static void *work_on_thread(void *self) {
  work((worker *)self);
  return NULL;
}

static int32_t on_wait(worker *self, int32_t kind);

/// Grants no page, so the kernel's atomics stay the processor's own.
static int32_t on_lock(worker *self, uint64_t page) {
  (void)self;
  (void)page;
  return 0;
}

/// Nothing tells C how far the memory at a loaded address goes.
static int32_t on_write(worker *self, uint64_t first, uint64_t last) {
  (void)self, (void)first, (void)last;
  return 1;
}

/// One allocation holds the worker and its scratch area. Null if there is no memory.
static worker *new_worker(team *all) {
  const size_t offset = (sizeof(worker) / SCRATCH_ALIGNMENT + 1) * SCRATCH_ALIGNMENT;
  void *memory = NULL;
  if (posix_memalign(&memory, SCRATCH_ALIGNMENT, offset + all->code->scratch_bytes) != 0)
    return NULL;
  worker *self = (worker *)memset(memory, 0, sizeof(worker));
  self->parameters = all->request->parameters;
  self->storage = all->request->storage;
  self->scratch = (char *)memory + offset;
  self->print = on_print;
  self->fail = on_failure;
  self->wait = on_wait;
  self->lock = on_lock;
  self->may_write = on_write;
  for (int axis = 0; axis < 3; ++axis)
    self->grid[axis] = all->request->grid[axis];
  self->owner = all;
  __atomic_add_fetch(&all->patient, 1, __ATOMIC_RELAXED);
  return self;
}

/// If it cannot, the threads that there are do the work.
static bool add_thread(team *all) {
  worker *helper = new_worker(all);
  pthread_mutex_lock(&all->mutex);
  const bool is_added =
      helper && pthread_create(&helper->thread, NULL, work_on_thread, helper) == 0;
  if (is_added) {
    helper->earlier = all->latest;
    all->latest = helper;
  } else if (helper) {
    __atomic_sub_fetch(&all->patient, 1, __ATOMIC_RELAXED);
    free(helper);
  }
  pthread_mutex_unlock(&all->mutex);
  return is_added;
}

static bool has_unstarted(team *all) {
  return __atomic_load_n(&all->next, __ATOMIC_RELAXED) < all->programs && !is_stopped(all);
}

/// Each thread that it adds takes a program, which adds more if it too has to wait.
static void let_all_run(team *all) {
  const struct timespec respite = {0, RESPITE_NANOSECONDS};
  do
    nanosleep(&respite, NULL);
  while (has_unstarted(all) && add_thread(all));
}

static int32_t on_wait(worker *self, int32_t kind) {
  team *all = self->owner;
  if (!all->code->waits) // any long loop calls this now and then
    return is_stopped(all);
  if (kind == RETRYING && ++self->retries >= RETRIES_ALONE &&
      (self->retries & (self->retries - 1)) == 0 && all->programs > 1 &&
      all->programs <= MOST_RESIDENT)
    let_all_run(all);
  if (++self->waits == PATIENCE)
    __atomic_sub_fetch(&all->patient, 1, __ATOMIC_RELAXED);
  if (self->waits % PATIENCE == 0 && __atomic_load_n(&all->patient, __ATOMIC_RELAXED) == 0 &&
      has_unstarted(all))
    add_thread(all);
  sched_yield();
  return is_stopped(all);
}

/// A thread is listed before the one that added it ends, so an empty list means that all have.
static void join_threads(team *all) {
  for (;;) {
    pthread_mutex_lock(&all->mutex);
    worker *helper = all->latest;
    all->latest = helper ? helper->earlier : NULL;
    pthread_mutex_unlock(&all->mutex);
    if (!helper)
      return;
    pthread_join(helper->thread, NULL);
    free(helper);
  }
}

static uint64_t thread_count(const host_code *code, uint64_t programs) {
  const uint64_t each = __atomic_load_n(&code->nanoseconds, __ATOMIC_RELAXED);
  const wide repaid = each ? (wide)each * programs / NANOSECONDS_PER_THREAD : programs;
  const uint64_t wanted = repaid < programs ? (uint64_t)repaid : programs;
  if (wanted < 2)
    return 1;
  cpu_set_t cores;
  const char *setting = getenv("OMP_NUM_THREADS");
  int limit = setting ? atoi(setting) : 0;
  if (limit < 1)
    limit = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  return wanted < (uint64_t)limit ? wanted : (uint64_t)limit;
}

static uint64_t now(void) {
  struct timespec reading;
  clock_gettime(CLOCK_MONOTONIC, &reading);
  return (uint64_t)reading.tv_sec * 1000000000 + (uint64_t)reading.tv_nsec;
}

/// False if the address is in private memory that is in use, and not in a file's or a shared page.
static bool may_be_shared_page(uint64_t address) {
  const uint64_t present = (uint64_t)1 << 63, file_or_shared = (uint64_t)1 << 61;
  uint64_t entry = 0;
  const off_t place = (off_t)(address / (uint64_t)getpagesize() * sizeof entry);
  const int map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  const bool is_read = pread(map, &entry, sizeof entry, place) == (ssize_t)sizeof entry;
  close(map);
  return !is_read || (entry & (present | file_or_shared)) != present;
}

static despina_status start_on_host(void *erased, const call *self, const char **reason) {
  host_code *code = (host_code *)erased;
  if (self->device != DESPINA_CPU)
    return DESPINA_REFUSED;
  const char *objection = code->is_supported()
                              ? find_overlap(self, &code->apart, may_be_shared_page)
                              : "this CPU lacks instructions that it was compiled for";
  if (objection) {
    *reason = objection;
    return DESPINA_REFUSED;
  }
  const uint64_t programs = programs_in(self->grid);
  const uint64_t threads = thread_count(code, programs);
  const uint64_t range = code->waits ? 1 : programs / (threads * RANGES_PER_THREAD) + 1;
  team all = {code, self, programs, range, 0, 0, PTHREAD_MUTEX_INITIALIZER, NULL, NULL, 0};
  worker *caller = new_worker(&all);
  if (!caller) {
    say("there is no memory for the tiles of '" EXPORT_NAME "'");
    return DESPINA_FAILED;
  }
  for (uint64_t count = 1; count < threads; ++count)
    add_thread(&all);
  const uint64_t begin = now(), done = work(caller);
  __atomic_store_n(&code->nanoseconds, done ? (now() - begin) / done + 1 : 1, __ATOMIC_RELAXED);
  join_threads(&all);
  free(caller);
  if (!all.failure)
    return DESPINA_OK;
  const uint64_t row = all.failed_program / self->grid[0];
  say("%s, in program (%u, %u, %u)", all.failure, (unsigned)(all.failed_program % self->grid[0]),
      (unsigned)(row % self->grid[1]), (unsigned)(row / self->grid[1]));
  return DESPINA_FAILED;
}
