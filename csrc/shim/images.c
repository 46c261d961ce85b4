#include "images.h"

struct image_format {
    uint32_t order, type;
};

struct image_description {
    uint32_t type;
    uint64_t width, height, depth, layers, row_pitch, slice_pitch;
    uint32_t mip_levels, samples;
    word source;
};

enum { FIRST_ORDER = 0x10b0, FIRST_TYPE = 0x10d0 };
enum { IMAGE_2D = 0x10f1, IMAGE_3D, IMAGE_2D_ARRAY, IMAGE_1D, IMAGE_1D_ARRAY };

// From CL_R to CL_ABGR.
static const uint8_t CHANNELS[] = {1, 1, 2, 2, 3, 4, 4, 4, 1, 1, 2, 3, 4, 1, 1, 3, 4, 4, 4, 4};

// From CL_SNORM_INT8 to CL_UNORM_INT_101010_2. A packed type gives minus its whole pixel's bytes.
static const int8_t CHANNEL_BYTES[] = {1, 2, 1, 2, -2, -2, -4, 1, 2, 4, 1, 2, 4, 2, 4, -4, -4};

uint64_t pixel_bytes(word address)
{
    const struct image_format *format = (const struct image_format *)address;
    if (!format || format->order - FIRST_ORDER >= sizeof CHANNELS ||
        format->type - FIRST_TYPE >= sizeof CHANNEL_BYTES)
        return 0;
    const int8_t bytes = CHANNEL_BYTES[format->type - FIRST_TYPE];
    return (uint64_t)(bytes < 0 ? -bytes : bytes * CHANNELS[format->order - FIRST_ORDER]);
}

uint64_t image_bytes(word format, word description)
{
    const struct image_description *image = (const struct image_description *)description;
    uint64_t bytes = saturating_product(pixel_bytes(format), image->width);
    if (image->type == IMAGE_2D || image->type == IMAGE_3D || image->type == IMAGE_2D_ARRAY)
        bytes = saturating_product(bytes, image->height);
    if (image->type == IMAGE_3D)
        bytes = saturating_product(bytes, image->depth);
    if (image->type == IMAGE_2D_ARRAY || image->type == IMAGE_1D_ARRAY)
        bytes = saturating_product(bytes, image->layers);
    return bytes;
}

word image_source(word description)
{
    return ((const struct image_description *)description)->source;
}
