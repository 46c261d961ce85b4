// Built with different FRAME_BYTES, its code is at the same addresses and its frame differs.
void through_plugin(void (*function)(void))
{
    volatile char padding[FRAME_BYTES];
    padding[0] = 0;
    function();
    padding[1] = padding[0];
}
