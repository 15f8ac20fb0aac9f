// RUN: despina-opt %s --num-warps=4 --isolate-roles --share-registers | FileCheck %s

// Three warpgroups start with 168 each. The first takes what the others leave, to a multiple of 8.
// CHECK-LABEL: @the_rest(
// CHECK-SAME:    registers = 168
// CHECK:         registers = array<i32: 232, 232, 40>
func.func @the_rest() {
  %fork = gpu.fork warps [4, 1]
      attributes {roles = ["first", "second", "loads"], registers = array<i32: 0, 232, 36>} {
    tile.barrier
  }, {
    tile.barrier
  }
  gpu.rejoin %fork
  return
}
