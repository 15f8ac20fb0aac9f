// What all exports share. Exports of any release may meet in one program, so nothing here changes.
#ifndef DESPINA_EXPORT_TYPES_1
#define DESPINA_EXPORT_TYPES_1

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
  DESPINA_OK = 0,
  DESPINA_REFUSED = 1, ///< no variant fits the arguments or the device, and nothing has run
  DESPINA_FAILED = 2   ///< the driver reported an error, or an assertion failed on the CPU
} despina_status;

/// In place of a card's number.
enum { DESPINA_CPU = -1 };

typedef enum {
  DESPINA_NONE = 0, ///< stands for Python's None
  DESPINA_BOOL = 1,
  DESPINA_INT8 = 2,
  DESPINA_INT16 = 3,
  DESPINA_INT32 = 4,
  DESPINA_INT64 = 5,
  DESPINA_UINT8 = 6,
  DESPINA_UINT16 = 7,
  DESPINA_UINT32 = 8,
  DESPINA_UINT64 = 9,
  DESPINA_FLOAT16 = 10,
  DESPINA_BFLOAT16 = 11,
  DESPINA_FLOAT32 = 12,
  DESPINA_FLOAT64 = 13,
  DESPINA_FLOAT8_E4M3FN = 14,
  DESPINA_FLOAT8_E5M2 = 15,
  DESPINA_FLOAT8_E4M3FNUZ = 16,
  DESPINA_FLOAT8_E5M2FNUZ = 17,
  DESPINA_FLOAT8_E4B15 = 18
} despina_dtype;

typedef struct {
  void *data;
  /// The kernel stays within this many bytes from `data`. Zero means that they are not known: the
  /// tensor is then taken to overlap all others, which may select slower code.
  size_t bytes;
  despina_dtype dtype;
} despina_tensor;

/// A TensorDescriptor. Its block and its padding were fixed by the export.
typedef struct {
  despina_tensor base;
  int32_t rank;
  int64_t shape[5];
  int64_t strides[5]; ///< in elements
} despina_descriptor;

#endif
