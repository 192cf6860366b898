#include "component/rendezvous.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    NO_RANK = -1,
    POLL_US = 500
};

static bool append(const onc_rendezvous_t *rendezvous, int rank, const char *answer)
{
    char *line = NULL;
    int length = asprintf(&line, "%d %s\n", rank, answer);
    if (length < 0) {
        return false;
    }
    int file = open(rendezvous->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    bool written = file >= 0 && write(file, line, (size_t)length) == length;
    if (file >= 0) {
        close(file);
    }
    free(line);
    return written;
}

bool onc_rendezvous_answer(const onc_rendezvous_t *rendezvous, const char *answer)
{
    return append(rendezvous, rendezvous->rank, answer);
}

bool onc_rendezvous_cancel(const onc_rendezvous_t *rendezvous)
{
    return append(rendezvous, NO_RANK, "");
}

static long long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* False, with the position unchanged, if no whole line is there yet. */
static bool read_line(FILE *file, char **line, size_t *capacity)
{
    long start = ftell(file);
    ssize_t length = getline(line, capacity, file);
    if (length > 0 && (*line)[length - 1] == '\n') {
        (*line)[length - 1] = '\0';
        return true;
    }
    (void)fseek(file, start, SEEK_SET);
    return false;
}

static bool store_answer(const onc_rendezvous_t *rendezvous, const char *line, char **answers)
{
    char *rest = NULL;
    long rank = strtol(line, &rest, 10);
    if (rank < 0 || rank >= rendezvous->ranks || *rest != ' ' || answers[rank] != NULL) {
        return false;
    }
    answers[rank] = strdup(rest + 1);
    return answers[rank] != NULL;
}

static bool read_answers(const onc_rendezvous_t *rendezvous, FILE *file, char **answers)
{
    long long deadline = now_ms() + rendezvous->timeout_ms;
    char *line = NULL;
    size_t capacity = 0;
    bool gave_up = false;
    bool valid = true;
    for (int heard = 0; valid && heard < rendezvous->ranks;) {
        if (read_line(file, &line, &capacity)) {
            valid = store_answer(rendezvous, line, answers);
            heard++;
        } else if (now_ms() < deadline) {
            usleep(POLL_US);
        } else {
            /* Reads on afterwards: the missing answers may have got in ahead of this line. */
            valid = !gave_up && onc_rendezvous_cancel(rendezvous);
            gave_up = true;
        }
    }
    free(line);
    return valid;
}

char **onc_rendezvous_collect(const onc_rendezvous_t *rendezvous)
{
    FILE *file = fopen(rendezvous->path, "re");
    if (file == NULL) {
        return NULL;
    }
    char **answers = calloc((size_t)rendezvous->ranks, sizeof *answers);
    if (answers != NULL && !read_answers(rendezvous, file, answers)) {
        onc_rendezvous_free(rendezvous, answers);
        answers = NULL;
    }
    (void)fclose(file);
    return answers;
}

void onc_rendezvous_free(const onc_rendezvous_t *rendezvous, char **answers)
{
    for (int i = 0; answers != NULL && i < rendezvous->ranks; i++) {
        free(answers[i]);
    }
    free(answers);
}
