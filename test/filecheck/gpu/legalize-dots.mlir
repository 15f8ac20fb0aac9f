// RUN: despina-opt %s --legalize-dots | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: despina-opt %s --arch=80 --legalize-dots | FileCheck %s --check-prefixes=CHECK,AMPERE

// Sums are kept in float32, and rounded once.
// CHECK-LABEL: @half_accumulator(
// CHECK-NEXT:    %[[WIDE:.+]] = tile.convert %arg2 {{.*}} -> tensor<16x16xf32>
// CHECK-NEXT:    %[[SUM:.+]] = tile.dot %arg0, %arg1, %[[WIDE]]
// CHECK-NEXT:    tile.convert %[[SUM]] {{.*}} -> tensor<16x16xf16>
!A = tensor<16x16xf16>
!B = tensor<16x16xf16>
!C = tensor<16x16xf16>
func.func @half_accumulator(%a: !A, %b: !B, %acc: !C) {
  %c = tile.dot %a, %b, %acc : !A, !B -> !C
  return
}

// -----

// 8-bit floats widen where the target has no instruction for them.
// CHECK-LABEL: @float8(
// HOPPER-NOT:    tile.convert
// AMPERE:        tile.convert {{.*}} -> tensor<64x64xf16>
!A = tensor<64x64xf8E4M3FN>
!B = tensor<64x64xf8E4M3FN>
!C = tensor<64x64xf32>
func.func @float8(%a: !A, %b: !B, %acc: !C) {
  %c = tile.dot %a, %b, %acc : !A, !B -> !C
  return
}
