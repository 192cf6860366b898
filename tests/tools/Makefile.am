# Programs that the tests of the ompi-nccl command run; `run` starts the tests.
AM_CPPFLAGS = -I$(top_srcdir) $(MPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) -pthread

noinst_PROGRAMS = workload binding.so nvtx_spy.so

workload_SOURCES = workload.c
workload_LDADD = $(top_builddir)/tests/mpi/libsupport.a $(MPI_LIBS) $(CUDA_STUB_LIBS) -ldl

binding_so_SOURCES = binding.c
binding_so_CFLAGS = $(AM_CFLAGS) -fPIC -g
binding_so_LDFLAGS = -Xcompiler -shared
binding_so_LDADD = $(MPI_LIBS)

nvtx_spy_so_SOURCES = nvtx_spy.c
nvtx_spy_so_CFLAGS = $(AM_CFLAGS) -fPIC
nvtx_spy_so_LDFLAGS = -Xcompiler -shared

SUITE = run harness.py awkward.py solver.py test_doctor.py test_frameworks.py test_live.py \
	test_parameters.py test_python.py test_report.py test_run.py test_saved.py test_trace.py format1
# These two need the source tree.
EXTRA_DIST = $(SUITE) test_layers.py test_skips.py

# make install-suite suitedir=DIR: the tests and their programs, to run without this tree.
.PHONY: install-suite
install-suite: $(noinst_PROGRAMS)
	$(MKDIR_P) "$(suitedir)"
	cp $(noinst_PROGRAMS) "$(suitedir)"
	cd $(srcdir) && cp -R $(SUITE) "$(suitedir)"
