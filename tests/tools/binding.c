/* A library through which awkward.py calls MPI, at moments that are awkward for Python. */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

void start(void);
void broadcast(int bytes);
void broadcast_in_new_thread(void);
void broadcast_when_told(int bytes);
void await_listener(void);
void tell(void);

static sem_t listening, told, done;

/* The tests know each call by its number of bytes. */
void broadcast(int bytes)
{
    char data[64] = "";
    int error = MPI_Bcast(data, bytes, MPI_CHAR, 0, MPI_COMM_WORLD);
    printf("site compiled %d\n", __LINE__ - 1);
    if (error != MPI_SUCCESS)
        abort();
}

static void *run_thread(void *unused)
{
    broadcast(20);
    return unused;
}

void broadcast_in_new_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, NULL);
    pthread_join(thread, NULL);
}

void broadcast_when_told(int bytes)
{
    sem_post(&listening);
    sem_wait(&told);
    broadcast(bytes);
    sem_post(&done);
}

void await_listener(void)
{
    sem_wait(&listening);
}

void tell(void)
{
    sem_post(&told);
    sem_wait(&done);
}

/* By now Python has shut down, and has freed the state of the thread that still listens. */
static void finish(void)
{
    tell();
    broadcast(22);
    MPI_Finalize();
}

void start(void)
{
    int provided;
    sem_init(&listening, 0, 0);
    sem_init(&told, 0, 0);
    sem_init(&done, 0, 0);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    atexit(finish);
}
