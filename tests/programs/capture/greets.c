// Uses no OpenCL, so it can be built as a static or a 32-bit program.
int puts(const char *);

int main(void)
{
    return puts("hello") < 0;
}
