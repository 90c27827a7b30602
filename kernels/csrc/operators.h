// Every operator. Each backend registers them in one file, since torch's headers take seconds to compile.
#pragma once

#include "box_iou_rotated/operator.h"
#include "crop_and_resize/operator.h"
#include "focal_loss/operator.h"
#include "match_boxes/operator.h"
#include "multiclass_nms/operator.h"
#include "multiscale_roi_align/operator.h"
#include "nms/operator.h"
#include "paste_masks/operator.h"
#include "roi_align/operator.h"
#include "roi_align_rotated/operator.h"
#include "soft_nms/operator.h"

namespace detops {

inline void define_operators(Library& library) {
  define_box_iou_rotated(library);
  define_crop_and_resize(library);
  define_focal_loss(library);
  define_match_boxes(library);
  define_multiclass_nms(library);
  define_multiscale_roi_align(library);
  define_nms(library);
  define_paste_masks(library);
  define_roi_align(library);
  define_roi_align_rotated(library);
  define_soft_nms(library);
}

template <class Device>
void implement_operators(Library& library) {
  implement_box_iou_rotated<Device>(library);
  implement_crop_and_resize<Device>(library);
  implement_focal_loss<Device>(library);
  implement_match_boxes<Device>(library);
  implement_multiclass_nms<Device>(library);
  implement_multiscale_roi_align<Device>(library);
  implement_nms<Device>(library);
  implement_paste_masks<Device>(library);
  implement_roi_align<Device>(library);
  implement_roi_align_rotated<Device>(library);
  implement_soft_nms<Device>(library);
}

}  // namespace detops
