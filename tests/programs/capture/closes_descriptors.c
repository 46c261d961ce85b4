// Closes every descriptor as a daemon does, reuses the numbers for files of its own in the folder
// argv[1], and goes on calling OpenCL. Exits with 1 if one of the files is touched.
#include "setup.h"
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FILES = 32 };

int main(int argc, char **argv)
{
    struct env env = env_open();
    struct rlimit limit;
    CHECK(chdir(argv[argc - 1]) || getrlimit(RLIMIT_NOFILE, &limit));
    for (rlim_t fd = 0; fd < limit.rlim_cur && fd < 65536; fd++)
        close((int)fd);
    for (int fd = 0; fd < FILES; fd++)
        CHECK(open("own", O_RDWR | O_CREAT, 0600) - fd);

    for (int i = 0; i < 200000; i++)
        CHECK(clReleaseMemObject(make_buffer(&env, KIB)));
    env_close(&env);

    struct stat status;
    for (int fd = 0; fd < FILES; fd++)
        if (fstat(fd, &status) || status.st_size || lseek(fd, 0, SEEK_CUR))
            return 1;
    return dup(0) != FILES;
}
