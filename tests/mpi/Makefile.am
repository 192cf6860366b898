# Programs that `run` starts under mpirun. They run unchanged on either driver.
AM_CPPFLAGS = -I$(top_srcdir) $(MPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) -pthread
AM_DEFAULT_SOURCE_EXT = .c
LDADD = libsupport.a $(MPI_LIBS) $(CUDA_STUB_LIBS) -ldl

noinst_LIBRARIES = libsupport.a
libsupport_a_SOURCES = \
	support/counters.c support/counters.h \
	support/errors.c support/errors.h \
	support/memory.c support/memory.h \
	support/random.c \
	support/sums.c support/sums.h \
	support/test.c support/test.h \
	support/usage.c support/usage.h \
	trial/batch.c \
	trial/call.c trial/call.h \
	trial/draw.c trial/draw.h \
	trial/elements.c trial/elements.h \
	trial/layout.c \
	trial/shapes.c trial/shapes.h \
	trial/team.c trial/team.h \
	trial/trial.c trial/trial.h \
	trial/values.c

noinst_PROGRAMS = bad_input collectives contexts faults large lifetimes memory_use pitfalls \
	progress property reductions requests scale segments smoke soak unagreed

include $(srcdir)/accelerator.am

RUNNER = runner/__init__.py runner/command.py runner/execute.py runner/hosts.sh runner/job.py \
	runner/jobs_accelerator.py runner/jobs_collectives.py runner/jobs_reliability.py \
	runner/main.py runner/mps.py
EXTRA_DIST = run $(RUNNER)

# make install-suite suitedir=DIR: the runner and the programs, to run without this tree.
.PHONY: install-suite
install-suite: $(noinst_PROGRAMS)
	$(MKDIR_P) "$(suitedir)/runner"
	$(LIBTOOL) --quiet --mode=install $(INSTALL_PROGRAM) $(noinst_PROGRAMS) "$(suitedir)"
	$(INSTALL_SCRIPT) $(srcdir)/run "$(suitedir)"
	cd $(srcdir) && cp $(RUNNER) "$(suitedir)/runner"
