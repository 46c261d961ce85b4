"""Loses OpenCV images in two places. The arguments choose them: thumbnails, masks."""

import ctypes
import sys

import cv2
import numpy as np


def lose(image):
    """As a faulty extension module would, or Python would release it at exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(image))


def make_thumbnail(frame):
    lose(cv2.resize(frame, (128, 128)))  # THUMBNAILS


def make_mask(frame):
    lose(cv2.add(frame, frame))  # MASKS


frame = cv2.UMat(np.full((256, 256), 7, np.uint8))
for _ in range(6):
    if "thumbnails" in sys.argv:
        make_thumbnail(frame)
    if "masks" in sys.argv:
        make_mask(frame)
cv2.ocl.finish()
