"""An image counts as the bytes of its pixels, in every plane and mip level."""

import pytest
from support import alarms

RGBA, YUYV, VYUY, NV12, NV21 = 0x10B5, 0x4076, 0x4079, 0x410E, 0x40D0
OLD_2D, IMAGE_2D, IMAGE_3D, ARRAY_2D = 0, 0x10F1, 0x10F2, 0x10F3


@pytest.mark.parametrize(
    ("description", "size"),
    [
        ((NV12, IMAGE_2D, 640, 480), 640 * 480 + 2 * 320 * 240),
        ((NV21, OLD_2D, 640, 480), 640 * 480 + 2 * 320 * 240),
        ((YUYV, IMAGE_2D, 640, 480), 640 * 480 * 2),
        ((VYUY, OLD_2D, 640, 480), 640 * 480 * 2),
        ((RGBA, IMAGE_2D, 8, 2, 0, 0, 1), 4 * 16),
        ((RGBA, IMAGE_2D, 8, 2, 0, 0, 3), 4 * (16 + 4 + 2)),
        ((RGBA, IMAGE_3D, 4, 4, 4, 0, 0xFFFFFFFF), 4 * (64 + 8 + 1)),
        ((RGBA, ARRAY_2D, 4, 4, 0, 5, 2), 4 * 5 * (16 + 4)),
    ],
)
def test_the_size_of_a_leaked_image(build, trace, description, size):
    loader = build("shim/image_sizes.c", "-shared", "-fPIC", "-DLOADER")
    [leak] = alarms(trace(build("shim/image_sizes.c", loader), *map(str, description)).report)
    assert (leak["kind"], leak["bytes"]) == ("leak", size)
