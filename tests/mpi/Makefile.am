# Programs that `run` starts under mpirun. They run unchanged on either driver.
AM_CPPFLAGS = -I$(top_srcdir) -I$(top_srcdir)/streams/include $(MPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) -pthread
AM_DEFAULT_SOURCE_EXT = .c
LDADD = libsupport.a $(top_builddir)/streams/libstream.la $(MPI_LIBS) $(CUDA_STUB_LIBS) -ldl

noinst_LIBRARIES = libsupport.a
libsupport_a_SOURCES = \
	support/capture.c support/capture.h \
	support/counters.c support/counters.h \
	support/errors.c support/errors.h \
	support/hold.c support/hold.h \
	support/memory.c support/memory.h \
	support/ordered.c support/ordered.h \
	support/outside.c support/outside.h \
	support/own_nccl.c support/own_nccl.h \
	support/random.c \
	support/session.c support/session.h \
	support/start.c support/start.h \
	support/sums.c support/sums.h \
	support/test.c support/test.h \
	support/traffic.c support/traffic.h \
	support/usage.c support/usage.h \
	trial/batch.c \
	trial/call.c trial/call.h \
	trial/draw.c trial/draw.h \
	trial/elements.c trial/elements.h \
	trial/layout.c \
	trial/prepared.c trial/prepared.h \
	trial/shapes.c trial/shapes.h \
	trial/team.c trial/team.h \
	trial/trial.c trial/trial.h \
	trial/values.c

noinst_PROGRAMS = bad_input collectives contexts faults full_shm handover history large \
	lifetimes memory_use mixed_types nccl_setup neighbors pitfalls progress property reductions \
	requests scale segments shareable smoke soak streams unagreed

noinst_PROGRAMS += background enqueue enqueue_faults floods matching messages_property mpi4 \
	adjoining afar allocators intrusion nodes peer unattended uploads

include $(srcdir)/accelerator.am
include $(srcdir)/bfloat16.am
include $(srcdir)/safety.am

RUNNER = runner/__init__.py runner/command.py runner/execute.py runner/hosts.sh runner/job.py \
	runner/jobs_matching.py runner/jobs_messages.py runner/jobs_windows.py \
	runner/jobs_accelerator.py runner/jobs_collectives.py runner/jobs_reliability.py \
	runner/jobs_runtime.py runner/jobs_safety.py runner/jobs_streams.py runner/main.py \
	runner/jobs_defaults.py runner/jobs_enqueue.py runner/jobs_mpi4.py runner/jobs_peer.py \
	runner/jobs_intrusion.py runner/jobs_nccl.py runner/jobs_nodes.py runner/own-shm.sh \
	runner/races.supp
EXTRA_DIST = run $(RUNNER)

# make install-suite suitedir=DIR: the runner and the programs, to run without this tree.
.PHONY: install-suite
install-suite: $(noinst_PROGRAMS) $(noinst_LTLIBRARIES)
	$(MKDIR_P) "$(suitedir)/runner" "$(suitedir)/ompi_nccl"
	$(LIBTOOL) --quiet --mode=install $(INSTALL_PROGRAM) $(noinst_PROGRAMS) "$(suitedir)"
	$(INSTALL_PROGRAM) .libs/mca_coll_recorder.so "$(suitedir)"
	$(INSTALL_SCRIPT) $(srcdir)/run "$(suitedir)"
	cd $(srcdir) && cp $(RUNNER) "$(suitedir)/runner"
	cd $(top_srcdir)/tools/ompi_nccl && cp __init__.py errors.py mps.py "$(suitedir)/ompi_nccl"
