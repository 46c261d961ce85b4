// The sizes of images, from the cl_image_format and cl_image_desc that the program passed.
#ifndef CLSHIM_IMAGES_H
#define CLSHIM_IMAGES_H

#include "hook/functions.h"

static inline uint64_t saturating_product(uint64_t left, uint64_t right)
{
    uint64_t product;
    return __builtin_mul_overflow(left, right, &product) ? UINT64_MAX : product;
}

// 0 for a format that we do not know. Of a planar format, a pixel is one sample of one plane.
uint64_t pixel_bytes(word format);
uint64_t bytes_of_pixels(word format, uint64_t pixels);
uint64_t image_bytes(word format, word description);

// The buffer or image whose storage the image uses, or 0.
word image_source(word description);

// The extent is as a command's origin and region count it. It is zeros for a mipmap.
struct image_shape {
    uint32_t type;
    uint64_t extent[3];
};

struct image_shape image_shape(word description);
struct image_shape image_shape_from_sizes(const word *sizes, bool is_3d);

#endif
