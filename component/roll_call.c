#include "component/roll_call.h"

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

static bool append(const onc_roll_call_t *call, int rank, const char *answer)
{
    char *line = NULL;
    int length = asprintf(&line, "%d %s\n", rank, answer);
    if (length < 0) {
        return false;
    }
    int file = open(call->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    bool written = file >= 0 && write(file, line, (size_t)length) == length;
    if (file >= 0) {
        close(file);
    }
    free(line);
    return written;
}

bool onc_roll_call_answer(const onc_roll_call_t *call, const char *answer)
{
    return append(call, call->rank, answer);
}

bool onc_roll_call_cancel(const onc_roll_call_t *call)
{
    return append(call, NO_RANK, "");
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

static bool store_answer(const onc_roll_call_t *call, const char *line, char **answers)
{
    char *rest = NULL;
    long rank = strtol(line, &rest, 10);
    if (rank < 0 || rank >= call->ranks || *rest != ' ' || answers[rank] != NULL) {
        return false;
    }
    answers[rank] = strdup(rest + 1);
    return answers[rank] != NULL;
}

static bool read_answers(const onc_roll_call_t *call, FILE *file, char **answers)
{
    long long deadline = now_ms() + call->patience_ms;
    char *line = NULL;
    size_t capacity = 0;
    bool gave_up = false;
    bool valid = true;
    for (int heard = 0; valid && heard < call->ranks;) {
        if (read_line(file, &line, &capacity)) {
            valid = store_answer(call, line, answers);
            heard++;
        } else if (now_ms() < deadline) {
            usleep(POLL_US);
        } else {
            /* Reads on afterwards: the missing answers may have got in ahead of this line. */
            valid = !gave_up && onc_roll_call_cancel(call);
            gave_up = true;
        }
    }
    free(line);
    return valid;
}

char **onc_roll_call_collect(const onc_roll_call_t *call)
{
    FILE *file = fopen(call->path, "re");
    if (file == NULL) {
        return NULL;
    }
    char **answers = calloc((size_t)call->ranks, sizeof *answers);
    if (answers != NULL && !read_answers(call, file, answers)) {
        onc_roll_call_free(call, answers);
        answers = NULL;
    }
    (void)fclose(file);
    return answers;
}

void onc_roll_call_free(const onc_roll_call_t *call, char **answers)
{
    for (int i = 0; answers != NULL && i < call->ranks; i++) {
        free(answers[i]);
    }
    free(answers);
}
