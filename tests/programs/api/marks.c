/* Valid as C89 and as C++. */
#include <clshim.h>

#include <errno.h>
#include <stdio.h>

int main(void)
{
    errno = EDOM;
    clshim_mark("first");
    clshim_mark(NULL);
    clshim_mark("second");
    puts(errno == EDOM ? "unharmed" : "errno changed");
    return 0;
}
