// RUN: despina-opt %s --arch=100 --choose-scaled-dots | FileCheck %s --check-prefixes=CHECK,SCALED,B200
// RUN: despina-opt %s --arch=120 --choose-scaled-dots | FileCheck %s --check-prefixes=CHECK,SCALED,RTX
// RUN: despina-opt %s --arch=90 --choose-scaled-dots | FileCheck %s --check-prefixes=CHECK,HOPPER

// Only a chip with block-scaled instructions leaves the expansion unused.
// CHECK-LABEL: @mxfp4(
// SCALED:        %[[Y:.+]] = tile.dot %arg0, %arg0, %arg2 scales(%arg1, %arg1
// SCALED:        tile.store %arg4, %[[Y]]
// HOPPER:        tile.store %arg4, %arg3
!Q = tensor<128x128xi8>
!S = tensor<128x8xi8>
!F = tensor<128x128xf32>
func.func @mxfp4(%x: !Q, %s: !S, %acc: !F, %expanded: !F, %out: tensor<128x128x!tile.ptr<f32>>) {
  %y = tile.dot_scaled %x, %x, %acc, %s, %s, %expanded : (!Q, !Q, !F, !S, !S, !F) -> !F
  tile.store %out, %y : !F
  return
}

// -----

// Tensor memory takes scales for 128 rows at a time, where mma.sync takes any number.
// CHECK-LABEL: @small(
// B200:          tile.store %arg4, %arg3
// RTX:           scales(
!Q = tensor<64x64xf8E4M3FN>
!S = tensor<64x2xi8>
!F = tensor<64x64xf32>
func.func @small(%x: !Q, %s: !S, %acc: !F, %expanded: !F, %out: tensor<64x64x!tile.ptr<f32>>) {
  %y = tile.dot_scaled %x, %x, %acc, %s, %s, %expanded : (!Q, !Q, !F, !S, !S, !F) -> !F
  tile.store %out, %y : !F
  return
}
