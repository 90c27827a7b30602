// What an NMS kernel is asked to do: checked arguments as plain values, free of torch, that can be passed to a GPU.
#pragma once

#include "core/numbers.h"
#include "core/variants.h"

namespace detops {

// Greedy NMS on each of `images` lists of `count` boxes.
struct NmsProblem {
  Array boxes, scores, groups;  // groups.data is null when all boxes compete
  int images, count, dims;
  int low_column[3], high_column[3];
  double degrees;  // if not 0, the boxes are rotated, and this is the unit of their angles

  // If not 0, the list holds each row once for each class, with the score in that class's column, and a class is a
  // group. A class's own box lies `class_stride` elements after that of the class before.
  int classes;
  int64_t class_stride;

  double threshold;
  int offset;
  bool inclusive;
  bool fused_sum;  // false only for the toolkit's nms_cpu

  bool has_score_floor;
  double score_floor;  // only boxes that score above it take part
  int limit;           // stop after keeping so many; at most `count`

  int64_t* keep;  // one row of `width` for each image
  int64_t width;
  bool padded;      // fill the rest of each row with -1
  int64_t* kept;    // how many, for each image
  int64_t* labels;  // with classes: `keep` gets each box's row, and this its class

  DETOPS_INLINE bool rotated() const { return degrees != 0; }
  DETOPS_INLINE bool grouped() const { return groups.data || classes; }
  DETOPS_INLINE int row_of(int index) const { return classes ? index / classes : index; }
  DETOPS_INLINE int class_of(int index) const { return classes ? index % classes : 0; }

  // Writes one place of the result. An index of -1 is padding.
  DETOPS_INLINE void emit(int image, int64_t place, int index) const {
    keep[image * width + place] = index < 0 ? -1 : row_of(index);
    if (classes) labels[image * width + place] = index < 0 ? -1 : class_of(index);
  }
};

const Variants<NmsProblem>& nms_variants();

}  // namespace detops
