/*
 * The open files that stand for exported virtual and pool memory. There may be thousands, and each
 * keeps its memory allocated. The caller holds the exports' lock.
 */
#ifndef ONC_RUNTIME_IPC_FILES_H
#define ONC_RUNTIME_IPC_FILES_H

#include <stdbool.h>

bool files_have_room(void);

/* A copy of the descriptor for the export with that index, or -1. */
int files_keep(int export, int file);
void files_drop(int export);

/* No export from this index on has ever had a file. */
int files_end(void);

#endif
