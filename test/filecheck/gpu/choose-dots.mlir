// RUN: despina-opt %s --choose-dots | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: despina-opt %s --arch=80 --choose-dots | FileCheck %s --check-prefixes=CHECK,AMPERE

// Only sm_90 has wgmma.
// CHECK-LABEL: @large(
// HOPPER:        #gpu.instruction<wgmma>
// AMPERE:        #gpu.instruction<mma>
!A = tensor<64x16xf16>
!B = tensor<16x64xf16>
!C = tensor<64x64xf32>
func.func @large(%a: !A, %b: !B, %acc: !C) {
  %c = tile.dot %a, %b, %acc : !A, !B -> !C
  return
}

// -----

// A wgmma has 64 rows.
// HOPPER:      [small-result]
// CHECK-LABEL: @few_rows(
// CHECK:         #gpu.instruction<mma>
!A = tensor<16x16xf16>
!B = tensor<16x64xf16>
!C = tensor<16x64xf32>
func.func @few_rows(%a: !A, %b: !B, %acc: !C) {
  %c = tile.dot %a, %b, %acc : !A, !B -> !C
  return
}

// -----

// Tensor cores would drop bits of float32, which the kernel has not allowed.
// CHECK:       [ieee-float32]
// CHECK-LABEL: @exact(
// CHECK:         #gpu.instruction<fma>
!A = tensor<64x16xf32>
!B = tensor<16x64xf32>
!C = tensor<64x64xf32>
func.func @exact(%a: !A, %b: !B, %acc: !C) {
  %c = tile.dot %a, %b, %acc : !A, !B -> !C
  return
}
