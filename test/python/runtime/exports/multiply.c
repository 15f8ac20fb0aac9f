// Multiplies two matrices with an exported kernel, on the CPU or with the argument "card" on a
// card, and prints how many elements are wrong.

#include "matmul.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { M = 300, N = 272, K = 208 };

static void *cuda;

/// Calls a function of the driver, so that building this needs no toolkit.
#define CUDA(name, parameters, ...)                                                                \
  if (((int(*) parameters)dlsym(cuda, name))(__VA_ARGS__) != 0)                                    \
  exit(fprintf(stderr, "%s failed\n", name))

static despina_tensor allocate(size_t bytes, despina_dtype dtype) {
  despina_tensor tensor = {NULL, bytes, dtype};
  if (!cuda)
    tensor.data = aligned_alloc(16, bytes);
  else
    CUDA("cuMemAllocManaged", (void **, size_t, unsigned), &tensor.data, bytes, 1);
  return tensor;
}

static int left(int row, int k) { return (row * 7 + k * 3) % 5 - 2; }
static int right(int k, int column) { return (k * k + column) % 7 - 3; }

static uint16_t bfloat16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits >> 16;
}

int main(int count, char **words) {
  if (count > 1 && strcmp(words[1], "card") == 0) {
    void *context;
    if (!(cuda = dlopen("libcuda.so.1", RTLD_LAZY)))
      return fprintf(stderr, "%s\n", dlerror());
    CUDA("cuInit", (unsigned), 0);
    CUDA("cuDevicePrimaryCtxRetain", (void **, int), &context, 0);
    CUDA("cuCtxSetCurrent", (void *), context);
  }
  const int device = cuda ? 0 : DESPINA_CPU;
  const despina_tensor a = allocate(M * K * 2, DESPINA_BFLOAT16);
  const despina_tensor b = allocate(K * N * 2, DESPINA_BFLOAT16);
  const despina_tensor c = allocate(M * N * 4, DESPINA_FLOAT32), none = {NULL, 0, DESPINA_NONE};
  for (int at = 0; at < M * K; ++at)
    ((uint16_t *)a.data)[at] = bfloat16(left(at / K, at % K));
  for (int at = 0; at < K * N; ++at)
    ((uint16_t *)b.data)[at] = bfloat16(right(at / N, at % N));

  if (matmul_launch(device, NULL, a, b, none, c, M, N, K, K, 0) != DESPINA_OK)
    return fprintf(stderr, "%s\n", matmul_error());
  if (cuda)
    CUDA("cuStreamSynchronize", (void *), NULL);
  int wrong = 0;
  for (int at = 0; at < M * N; ++at) {
    int sum = 0;
    for (int k = 0; k < K; ++k)
      sum += left(at / N, k) * right(k, at % N);
    wrong += ((float *)c.data)[at] != sum;
  }
  printf("%d wrong\n", wrong);

  if (matmul_launch(device, NULL, a, b, none, c, M, N - 1, K, K, 0) == DESPINA_REFUSED)
    puts(matmul_error());
  return 0;
}
