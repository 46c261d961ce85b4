// An MPI program in which rank N leaks N + 1 buffers.
#include "setup.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    struct env env = env_open();
    for (int i = 0; i <= rank; i++)
        clCreateBuffer(env.context, 0, KIB, NULL, NULL); // SITE
    env_close(&env);
    MPI_Reduce(&rank, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d\n", sum);
    return MPI_Finalize();
}
