# Check suites. Each test runs in a process of its own, on the simulated driver.
AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(CHECK_CFLAGS) $(HWLOC_CFLAGS) -pthread -Wa,-I$(top_srcdir)
AM_DEFAULT_SOURCE_EXT = .c
AM_TESTS_ENVIRONMENT = \
	export LD_LIBRARY_PATH="$(abs_top_builddir)/tests/sim/lib$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}"; \
	export ONC_SIM_DEVICES=8 ONC_SIM_DELAY_US=0 BUILD_FOLDER="$(abs_top_builddir)";

LDADD = libunit.a $(top_builddir)/common/libompi_nccl_common.la $(OPAL_LIBS) $(HWLOC_LIBS) \
	$(CHECK_LIBS) -ldl
gpu_support = ../mpi/libsupport.a
with_gpu = $(gpu_support) $(MPI_LIBS) $(CUDA_STUB_LIBS) $(LDADD)
with_accelerator = $(top_builddir)/component/libaccelerator_logic.la $(LDADD)

EXTRA_DIST = topics.txt two_sockets.h

if HAVE_CHECK
check_LIBRARIES = libunit.a
libunit_a_SOURCES = unit.c unit.h

check_PROGRAMS = abi choice gpu help kernels layout numa parameters plugins pointer
TESTS = $(check_PROGRAMS)

# Stands in for symbols of libmpi.
abi_LDFLAGS = -export-dynamic
gpu_LDADD = $(with_gpu)
numa_LDADD = $(with_gpu)
pointer_LDADD = $(with_gpu)

# The collectives plug-in exports nothing, so these compile the files that they test.
choice_SOURCES = choice.c ../../collectives/core/ballot.c ../../collectives/core/choice.c
choice_CPPFLAGS = $(AM_CPPFLAGS)
launcher_sources = ../../collectives/kernels/launcher.c ../../collectives/kernels/module.c \
	operand.c operand.h
launcher_flags = $(AM_CPPFLAGS) -Wa,-I$(top_builddir)/collectives
kernels_SOURCES = kernels.c reference.c reference.h $(launcher_sources)
kernels_CPPFLAGS = $(launcher_flags)
kernels_LDADD = $(with_gpu) -lm
layout_SOURCES = layout.c ../../collectives/core/layout.c $(launcher_sources)
layout_CPPFLAGS = $(launcher_flags)
layout_LDADD = $(with_gpu)

if HAVE_ACCELERATOR
check_PROGRAMS += placement roll_call
placement_LDADD = $(with_accelerator)
roll_call_LDADD = $(with_accelerator)
endif
endif

$(gpu_support):
	$(MAKE) -C ../mpi libsupport.a
