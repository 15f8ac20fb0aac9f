// RUN: despina-opt %s --expand-boxes --annotate-accesses | FileCheck %s

// A descriptor's promise of alignment survives as hints, so its accesses are still 16 bytes wide.
// CHECK-LABEL: @descriptor(
// CHECK:         %[[NAN:.+]] = arith.constant dense<0x7E00>
// CHECK:         tile.load {{.*}} other %[[NAN]] {{.*}}vector = array<i64: 1, 8>
// CHECK:         tile.store %{{[^ ]+}}, %{{[^ ]+}} {tile.order = array<i32: 1, 0>, tile.vector = array<i64: 1, 1>
func.func @descriptor(%p: !tile.ptr<f16>, %rows: i64, %columns: i64 {tile.divisibility = 8}, %pitch: i64, %top: i32, %left: i32) {
  %one = arith.constant 1 : i64
  %x = tile.read %p[%top, %left] extents [%rows, %columns] strides [%pitch, %one]
      {aligned, padWithNaN, checked = array<i1: true, true>} : !tile.ptr<f16>, tensor<16x32xf16>
  tile.write %x to %p[%top, %left] extents [%rows, %columns] strides [%pitch, %one]
      {checked = array<i1: false, false>} : !tile.ptr<f16>, tensor<16x32xf16>
  return
}
