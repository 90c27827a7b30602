// What box_iou_rotated is asked to do. Its arithmetic is in core/rotated_box.h.
#pragma once

#include "core/rotated_box.h"
#include "core/variants.h"

namespace detops {

struct IouProblem {
  Array a, b;
  int rows, columns;  // the boxes of each
  double degrees;     // the unit of their angles
  bool wide;          // compute in float64, and give that
  bool aligned;       // each row with its own column only
  bool over_first;    // divide by the area of a's box, and not by the union
  void* ratios;       // (rows, columns), or (rows) if aligned

  template <class R>
  DETOPS_INLINE RotatedBox<R> box(const Array& boxes, int index) const {
    return read_rotated_box<R>(boxes, 0, index, degrees);
  }

  template <class R>
  DETOPS_INLINE void write_aligned(int index) const {
    static_cast<R*>(ratios)[index] = rotated_overlap(box<R>(a, index), box<R>(b, index), over_first);
  }
};

const Variants<IouProblem>& iou_variants();

}  // namespace detops
