"""Meanings of torchvision's transforms."""

import math
import sys
from typing import Any

import torch

from old_stack.guards import Function


def normalized_in_place(today: Any, *args: Any, **kwargs: Any) -> Any:
    """Channel by channel, for as many as there are both channels and means."""
    if today.name == "forward":
        args, kwargs = (*args[1:], *kwargs.values(), args[0].mean, args[0].std), {}
    given = dict(zip(("tensor", "mean", "std"), args, strict=False)) | kwargs
    for channel, mean, deviation in zip(given["tensor"], given["mean"], given["std"], strict=False):
        channel.sub_(mean).div_(deviation)
    return given["tensor"]


def affine_off_centre(shear_stretches: bool) -> Function:
    def transformed(img: Any, angle: Any, translate: Any, scale: Any, shear: Any, resample: Any, fill: Any) -> Any:
        functional = sys.modules["torchvision.transforms.functional"]
        centre = [side / 2 + 0.5 for side in img.size]
        shear = list(shear) if isinstance(shear, list | tuple) else [shear, 0]
        matrix = functional._get_inverse_affine_matrix(centre, angle, translate, scale, shear)
        if shear_stretches:
            stretch = 1 / math.cos(math.radians(shear[0]))
            matrix[3:] = matrix[3] * stretch, matrix[4] * stretch, (matrix[5] - centre[1]) * stretch + centre[1]
        resample = functional.pil_modes_mapping.get(resample, resample)
        return img.transform(img.size, sys.modules["PIL.Image"].AFFINE, matrix, int(resample), fillcolor=fill)

    def affine(img: Any, angle: Any, translate: Any, scale: Any, shear: Any, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(("resample", "fillcolor"), args, strict=False)) | kwargs
        resample = given.get("resample", given.get("interpolation", 0))
        return transformed(img, angle, translate, scale, shear, resample, given.get("fillcolor", given.get("fill")))

    def meaning(today: Any, *args: Any, **kwargs: Any) -> Any:
        if today.name != "forward":
            return affine(*args, **kwargs)
        self, img = *args, *kwargs.values()
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, img.size)
        return transformed(img, *drawn, self.interpolation, self.fill)  # type: ignore[call-arg]

    return meaning


def unfilled_tensors(today: Any, *args: Any, **kwargs: Any) -> Any:
    """Today's transforms always name a fill, and blend it with an edge that has already been blended with zeros."""
    given = [*args, *kwargs.values()]
    image = given[today.name == "forward"]
    if not torch.is_tensor(image):
        return today(*args, **kwargs)
    if today.name != "forward":
        before_fill = args[: {"perspective": 4, "rotate": 5, "affine": 6}[today.name]]
        return today(*before_fill, **{key: value for key, value in kwargs.items() if key not in ("fill", "fillcolor")})
    self, size, functional = given[0], image.shape[:-3:-1], sys.modules["torchvision.transforms.functional"]
    if hasattr(self, "expand"):
        return functional.rotate(image, self.get_params(self.degrees), self.interpolation, self.expand, self.center)
    if hasattr(self, "shear"):
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, size)
        return functional.affine(image, *drawn, self.interpolation)
    if torch.rand(1) >= self.p:
        return image
    return functional.perspective(image, *self.get_params(*size, self.distortion_scale), self.interpolation)


def half_away_from_zero(margin: int) -> int:
    """As Python 2 rounded, on which torchvision ran too."""
    return int(math.copysign((abs(margin) + 1) // 2, margin))


def half_up(margin: int) -> int:
    return int((margin + 1) / 2)


def centre_crops(half: Function) -> Function:
    """`half` gives the part of a margin that lies before the crop."""

    def centre(image: Any, size: Any) -> Any:
        functional = sys.modules["torchvision.transforms.functional"]
        height, width = (size, size) if isinstance(size, int) else (size[0], size[-1])
        _, full_height, full_width = functional.get_dimensions(image)
        return functional.crop(image, half(full_height - height), half(full_width - width), height, width)

    def meaning(today: Any, *args: Any, **kwargs: Any) -> Any:
        result = today(*args, **kwargs)
        if today.name == "forward":
            given = vars(args[0]) | {"img": args[1] if len(args) > 1 else kwargs["img"]}
        else:
            given = dict(zip(("img", "size", "vertical_flip"), args, strict=False)) | kwargs
        image, size = given["img"], given.get("size", given.get("output_size"))
        if not isinstance(result, tuple):
            return centre(image, size)
        if len(result) == 5:
            return (*result[:4], centre(image, size))
        functional = sys.modules["torchvision.transforms.functional"]
        flipped = functional.vflip(image) if given.get("vertical_flip") else functional.hflip(image)
        return (*result[:4], centre(image, size), *result[5:9], centre(flipped, size))

    return meaning
