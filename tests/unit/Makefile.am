# Check suites. Each test runs in a process of its own, on the simulated driver.
AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(CHECK_CFLAGS) $(HWLOC_CFLAGS) -pthread -Wa,-I$(top_srcdir)
AM_DEFAULT_SOURCE_EXT = .c
AM_TESTS_ENVIRONMENT = \
	export LD_LIBRARY_PATH="$(abs_top_builddir)/tests/sim/lib$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}"; \
	export ONC_SIM_DEVICES=8 ONC_SIM_DELAY_US=0 BUILD_FOLDER="$(abs_top_builddir)";

LDADD = libunit.a $(top_builddir)/common/libompi_nccl_common.la $(OPAL_LIBS) $(HWLOC_LIBS) \
	$(CHECK_LIBS) -ldl
collectives = $(top_builddir)/collectives/libcollectives.la
gpu_support = ../mpi/libsupport.a
with_gpu = $(gpu_support) $(MPI_LIBS) $(CUDA_STUB_LIBS) $(LDADD)
with_accelerator = $(top_builddir)/component/libaccelerator_logic.la $(LDADD)

EXTRA_DIST = topics.txt two_sockets.h

if HAVE_CHECK
check_LIBRARIES = libunit.a
libunit_a_SOURCES = unit.c unit.h

check_PROGRAMS = abi choice gpu help kernels layout numa parameters plugins pointer replay
TESTS = $(check_PROGRAMS)

# Stands in for symbols of libmpi.
abi_LDFLAGS = -export-dynamic
gpu_LDADD = $(with_gpu)
numa_LDADD = $(with_gpu)
pointer_LDADD = $(with_gpu)
choice_LDADD = $(collectives) $(LDADD)
kernels_SOURCES = kernels.c operand.c operand.h reference.c reference.h
kernels_LDADD = $(collectives) $(with_gpu) -lm
layout_SOURCES = layout.c operand.c operand.h
layout_LDADD = $(collectives) $(with_gpu)
replay_SOURCES = replay.c operand.c operand.h
replay_LDADD = $(collectives) $(with_gpu)

if HAVE_ACCELERATOR
check_PROGRAMS += placement roll_call
placement_LDADD = $(with_accelerator)
roll_call_LDADD = $(with_accelerator)
endif
endif

$(gpu_support):
	$(MAKE) -C ../mpi libsupport.a
