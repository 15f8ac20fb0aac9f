// RUN: despina-opt %s --insert-barriers --record-guards | FileCheck %s
// RUN: despina-opt %s --general --insert-barriers --record-guards | FileCheck %s --check-prefix=GENERAL

// No barrier separates these accesses, so the launcher must check that the tensors are disjoint.
// CHECK:   gpu.guards = #gpu.guards<steps [] non_negative [] disjoint [0 1]>

// The general variant assumes nothing.
// GENERAL: gpu.guards = #gpu.guards<steps [] non_negative [] disjoint []>
func.func @copy(%in: !tile.ptr<f32>, %out: !tile.ptr<f32>) {
  %x = tile.load %in : f32
  tile.store %out, %x : f32
  return
}
