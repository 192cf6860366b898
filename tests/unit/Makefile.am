# Check suites. Each test runs in a process of its own, on the simulated driver.
AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(CHECK_CFLAGS) $(HWLOC_CFLAGS) -pthread -Wa,-I$(top_srcdir)
AM_DEFAULT_SOURCE_EXT = .c
AM_TESTS_ENVIRONMENT = \
	export LD_LIBRARY_PATH="$(abs_top_builddir)/tests/sim/lib$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}"; \
	export ONC_SIM_DEVICES=8 ONC_SIM_DELAY_US=0 BUILD_FOLDER="$(abs_top_builddir)";

LDADD = libunit.a $(top_builddir)/runtime/libompi_nccl_runtime.la $(OPAL_LIBS) $(HWLOC_LIBS) \
	$(CHECK_LIBS) -ldl
# PMIx is whichever Open MPI uses, so it is found through Open MPI's libraries.
with_collectives = $(top_builddir)/collectives/libcollectives.la $(OMPI_LIBS) $(LDADD)
AM_LDFLAGS = -Wl,--copy-dt-needed-entries
gpu_support = ../mpi/libsupport.a
with_gpu = $(gpu_support) $(MPI_LIBS) $(CUDA_STUB_LIBS) $(LDADD)
with_accelerator = $(top_builddir)/component/libaccelerator_logic.la $(LDADD)

EXTRA_DIST = topics.txt two_sockets.h

if HAVE_CHECK
check_LIBRARIES = libunit.a
libunit_a_SOURCES = unit.c unit.h

check_PROGRAMS = abi choice dispatch gpu help idle kernels layout numa parameters plugins pointer replay
TESTS = $(check_PROGRAMS)

# Stands in for symbols of libmpi.
abi_LDFLAGS = -export-dynamic
gpu_LDADD = $(with_gpu)
idle_SOURCES = idle.c operand.c operand.h
idle_LDADD = $(with_gpu)
numa_LDADD = $(with_gpu)
pointer_LDADD = $(with_gpu)
choice_LDADD = $(with_collectives)
kernels_SOURCES = kernels.c operand.c operand.h reference.c reference.h
kernels_LDADD = $(with_gpu) -lm
layout_SOURCES = layout.c operand.c operand.h singleton.h
layout_LDADD = $(with_gpu)
replay_SOURCES = replay.c operand.c operand.h
replay_LDADD = $(with_gpu)

check_PROGRAMS += claim exports lock mappings segment
claim_SOURCES = claim.c ipc_peer.c ipc_peer.h singleton.h
claim_LDADD = $(with_gpu)
exports_SOURCES = exports.c ipc_peer.c ipc_peer.h singleton.h
exports_LDADD = $(with_gpu)
mappings_SOURCES = mappings.c ipc_peer.c ipc_peer.h singleton.h
mappings_LDADD = $(with_gpu)
segment_SOURCES = segment.c ipc_peer.c ipc_peer.h singleton.h
segment_LDADD = $(with_gpu)

check_PROGRAMS += launch_lock probes shm_agreement
probes_LDADD = $(with_collectives)
launch_lock_LDADD = $(with_collectives)
shm_agreement_LDADD = $(with_collectives)

check_PROGRAMS += nccl_failures network
nccl_failures_LDADD = $(with_collectives)

if HAVE_ACCELERATOR
check_PROGRAMS += placement rendezvous
placement_LDADD = $(with_accelerator)
rendezvous_LDADD = $(with_accelerator)
endif
endif

$(gpu_support):
	$(MAKE) -C ../mpi libsupport.a
