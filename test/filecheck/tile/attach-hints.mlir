// RUN: despina-opt %s --attach-hints | FileCheck %s

// A discarded hint applies to the uses that follow it. It promises nothing about an earlier one.
// CHECK-LABEL: @discarded(
// CHECK-SAME:    %[[P:[^:]+]]: !tile.ptr<f32>
// CHECK-NEXT:    tile.load %[[P]]
// CHECK-NEXT:    %[[HINTED:.+]] = tile.hint %[[P]]
// CHECK-NEXT:    tile.store %[[HINTED]]
func.func @discarded(%p: !tile.ptr<f32>) {
  %x = tile.load %p : f32
  %unused = tile.hint %p {divisibility = array<i64: 16>} : !tile.ptr<f32>
  tile.store %p, %x : f32
  return
}

// -----

// A hint whose result is used applies only to that result.
// CHECK-LABEL: @used(
// CHECK-SAME:    %[[P:[^:]+]]: !tile.ptr<f32>
// CHECK:         tile.store %[[P]]
func.func @used(%p: !tile.ptr<f32>) {
  %hinted = tile.hint %p {divisibility = array<i64: 16>} : !tile.ptr<f32>
  %x = tile.load %hinted : f32
  tile.store %p, %x : f32
  return
}
