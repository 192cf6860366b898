bin_SCRIPTS = ompi-nccl-bench
dist_man_MANS = ompi-nccl-bench.1
pkglibexec_PROGRAMS = bench-worker
dist_pkglibexec_SCRIPTS = pose-as-node

bench_worker_SOURCES = \
	worker/allocators.c \
	worker/beside.c worker/collective.c worker/collective.h \
	worker/entry.c worker/entry.h \
	worker/exchange.c worker/exchange.h \
	worker/floor.c \
	worker/gpu.c worker/gpu.h \
	worker/job.c worker/job.h \
	worker/kernels.h \
	worker/main.c \
	worker/memory.c worker/memory.h \
	worker/message.h \
	worker/methods.c worker/methods.h \
	worker/nccl.c \
	worker/ordered.c \
	worker/pattern.h \
	worker/pitfalls.c \
	worker/race.c worker/race.h \
	worker/ring.c \
	worker/routes.c worker/routes.h \
	worker/user_op.c \
	worker/windows.c
nodist_bench_worker_SOURCES = kernel_image.c

AM_CPPFLAGS = -I$(top_srcdir) -I$(top_srcdir)/streams/include $(MPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) -fvisibility=hidden
# RUNPATH yields to LD_LIBRARY_PATH, which is how the worker runs on a peer's Open MPI.
AM_LDFLAGS = -Wl,--enable-new-dtags
LDADD = $(top_builddir)/streams/libstream.la $(MPI_LIBS) -ldl

kernels.fatbin: worker/kernels.cu worker/kernels.h worker/message.h worker/pattern.h
	$(AM_V_GEN)$(NVCC) $(NVCC_ARCH_FLAGS) -I$(top_srcdir) -fatbin -o $@ $(srcdir)/worker/kernels.cu

kernel_image.c: kernels.fatbin
	$(AM_V_GEN)$(CUDA_HOME)/bin/bin2c --const --type longlong --padd 0 --name kernel_image \
	    kernels.fatbin >$@.part && mv $@.part $@

# Beside the package ompi_nccl, which it imports.
frontenddir = $(pkgdatadir)/ompi_nccl_bench
dist_frontend_DATA = \
	ompi_nccl_bench/__init__.py \
	ompi_nccl_bench/allocators.py \
	ompi_nccl_bench/cli.py \
	ompi_nccl_bench/cluster.py \
	ompi_nccl_bench/collectives.py \
	ompi_nccl_bench/heats.py \
	ompi_nccl_bench/launch.py \
	ompi_nccl_bench/model.py \
	ompi_nccl_bench/node.py \
	ompi_nccl_bench/options.py \
	ompi_nccl_bench/plan.py \
	ompi_nccl_bench/plot.py \
	ompi_nccl_bench/process.py \
	ompi_nccl_bench/report.py \
	ompi_nccl_bench/results.py \
	ompi_nccl_bench/runner.py \
	ompi_nccl_bench/sizes.py \
	ompi_nccl_bench/suites.py \
	ompi_nccl_bench/targets.py \
	ompi_nccl_bench/tune.py

from_bindir = realpath --canonicalize-missing --no-symlinks --relative-to='$(bindir)'

ompi-nccl-bench: ompi-nccl-bench.in Makefile
	$(AM_V_GEN)sed -e 's|%version%|$(PACKAGE_VERSION)|' -e 's|%mpirun%|$(MPIRUN)|' \
	    -e "s|%pkglibexecdir%|$$($(from_bindir) '$(pkglibexecdir)')|" \
	    -e "s|%pkgdatadir%|$$($(from_bindir) '$(pkgdatadir)')|" \
	    $(srcdir)/ompi-nccl-bench.in >$@ && chmod +x $@

uninstall-hook:
	-rmdir '$(DESTDIR)$(frontenddir)' '$(DESTDIR)$(pkgdatadir)' '$(DESTDIR)$(pkglibexecdir)'

check-local:
	cd $(srcdir) && PYTHONPATH=.. $(PYTHON) -B -m unittest discover \
	    --start-directory tests --top-level-directory .

EXTRA_DIST = ompi-nccl-bench.in pack-ucc worker/kernels.cu \
	tests/__init__.py tests/test_mps.py tests/test_plan.py tests/test_report.py \
	tests/test_runner.py
CLEANFILES = ompi-nccl-bench kernels.fatbin kernel_image.c
