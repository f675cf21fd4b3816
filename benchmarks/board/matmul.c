/* Usage: matmul COUNT. Multiplies matrices with OpenBLAS, as inference and numpy do.
 * Prints the time as each product is done: its threads spin, so instructions are not progress. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SIDE 256
enum { ROW_MAJOR = 101, AS_IS = 111 };
void cblas_sgemm(int, int, int, int, int, int, float, const float *, int, const float *, int, float, float *, int);
static float a[SIDE * SIDE], b[SIDE * SIDE], c[SIDE * SIDE];

int main(int argc, char **argv)
{
    struct timespec now;

    setlinebuf(stdout);
    for (int i = 0; i < SIDE * SIDE; i++)
        a[i] = b[i] = 0.1f * (i % 7);
    for (int count = atoi(argv[1]); count > 0; count--) {
        cblas_sgemm(ROW_MAJOR, AS_IS, AS_IS, SIDE, SIDE, SIDE, 1, a, SIDE, b, SIDE, 0, c, SIDE);
        clock_gettime(CLOCK_MONOTONIC, &now);
        printf("%f\n", now.tv_sec + now.tv_nsec / 1e9);
    }
}
