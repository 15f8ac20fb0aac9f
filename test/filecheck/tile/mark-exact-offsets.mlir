// RUN: despina-opt %s --mark-exact-offsets | FileCheck %s
// RUN: despina-opt %s --general --mark-exact-offsets | FileCheck %s --check-prefix=GENERAL

// Only a sum that the launcher can bound, and that leads to an address, is promised not to wrap.
// CHECK-LABEL: @sums(
// CHECK:         %[[BOUNDED:.+]] = arith.addi {{.*}} overflow<nsw>
// CHECK-NOT:     nsw
// GENERAL-NOT:   nsw
!I = tensor<64xi32>
!P = tensor<64x!tile.ptr<i32>>
func.func @sums(%p: !tile.ptr<i32>, %start: i32) {
  %i = tile.iota : !I
  %ps = tile.splat %p : !P
  %starts = tile.splat %start : !I
  %bounded = arith.addi %starts, %i : !I
  %first = tile.offset %ps, %bounded : !P, !I
  %x = tile.load %first : !I
  %loaded = arith.addi %x, %i : !I
  %second = tile.offset %ps, %loaded : !P, !I
  %hash = arith.muli %bounded, %starts : !I
  tile.store %second, %hash : !I
  return
}
