/* Usage: pool THREADS. Workers that never meet, each filtering its own signal without end. */
#include <pthread.h>
#include <stdlib.h>

#define SAMPLES 2048
#define TAPS 32
volatile float last; /* so that the compiler keeps the work */

static void *filter(void *unused)
{
    float in[SAMPLES + TAPS], out[SAMPLES] = {0};

    for (int i = 0; i < SAMPLES + TAPS; i++)
        in[i] = i % 17;
    for (unsigned pass = 0;; pass++) {
        for (int tap = 0; tap < TAPS; tap++)
            for (int i = 0; i < SAMPLES; i++)
                out[i] = 0.5f * out[i] + in[i + tap];
        last = out[pass % SAMPLES];
    }
}

int main(int argc, char **argv)
{
    pthread_t thread;

    for (int more = atoi(argv[1]) - 1; more > 0; more--)
        pthread_create(&thread, NULL, filter, NULL);
    filter(NULL);
}
