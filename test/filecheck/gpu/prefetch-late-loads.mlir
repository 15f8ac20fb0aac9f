// RUN: despina-opt %s --prefetch-late-loads | FileCheck %s

// The store may be to what the second load reads, so only a prefetch can go before it.
// CHECK-LABEL: @after_store(
// CHECK:         tile.load %arg0
// CHECK:         gpu.prefetch{{.*}}%arg2
// CHECK-NEXT:    tile.store %arg1
// CHECK-NEXT:    tile.load %arg2
#rows = #gpu.layout<registers [1, 2] lanes [4, 8, 16, 32, 64] warps [128, 256]>
!F = tensor<512xf32, #rows>
!P = tensor<512x!tile.ptr<f32>, #rows>
func.func @after_store(%first: !P, %out: !P, %second: !P) {
  %x = tile.load %first {tile.order = array<i32: 0>, tile.vector = array<i64: 4>} : !F
  tile.store %out, %x : !F
  %y = tile.load %second {tile.order = array<i32: 0>, tile.vector = array<i64: 4>} : !F
  tile.store %first, %y : !F
  return
}
