"""The operators of the Medical Detection Toolkit, under their own module paths, on detops."""
