"""The runner of the MPI test programs, and the list of jobs that it runs."""
