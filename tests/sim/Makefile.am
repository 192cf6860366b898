# The stand-ins are built as programs: libtool would add versions to their names, hide them in
# .libs and give them a run path.
AM_CPPFLAGS = -I$(top_srcdir) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) -fvisibility=hidden -fPIC -pthread
AM_CXXFLAGS = $(AM_CFLAGS) -fno-exceptions -fno-rtti -fno-strict-aliasing
link_stand_in = $(CC) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared \
    -Wl,-z,nodelete,-Bsymbolic-functions,-soname,$(@F) -o $@

noinst_PROGRAMS = lib/libcuda.so.1 lib/libnccl.so.2 lib/libnvidia-ml.so.1
noinst_HEADERS = bridge.h sim.h
EXTRA_DIST = .clang-tidy README.md

lib_libcuda_so_1_SOURCES = cuda/allocate.c cuda/capture.c cuda/capture.h cuda/cards.c \
    cuda/context.c cuda/control.c cuda/copy.c \
    cuda/core.c cuda/core.h cuda/device.c cuda/dispatch.c cuda/dispatch.h \
    cuda/errors.c cuda/graph.c cuda/green.c cuda/ipc.c \
    cuda/kernels.cpp cuda/kernels.h cuda/launch.c cuda/launch.h cuda/memory.h cuda/objects.c \
    cuda/pointer.c cuda/pools.c cuda/processors.c cuda/processors.h cuda/queue.c cuda/queue.h \
    cuda/recording.c cuda/recording.h \
    cuda/regions.c cuda/storage.c \
    cuda/stream.c cuda/virtual.c cuda/window.h
lib_libcuda_so_1_LINK = $(link_stand_in)

lib_libnvidia_ml_so_1_SOURCES = nvml.c
lib_libnvidia_ml_so_1_LDADD = lib/libcuda.so.1
lib_libnvidia_ml_so_1_LINK = $(link_stand_in)

lib_libnccl_so_2_SOURCES = nccl/algorithms.c nccl/calls.c nccl/comm.c nccl/comm.h nccl/fabric.c \
    nccl/fabric.h nccl/group.c nccl/links.c nccl/reduce.cpp nccl/reduce.h nccl/transfer.c \
    nccl/transfer.h
lib_libnccl_so_2_LDADD = lib/libcuda.so.1 -lm
lib_libnccl_so_2_LINK = $(link_stand_in)

if HAVE_CHECK
check_PROGRAMS = strictness
TESTS = strictness
AM_TESTS_ENVIRONMENT = \
    export LD_LIBRARY_PATH="$(abs_builddir)/lib$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}";
strictness_SOURCES = check/contexts.c check/memory.c check/nccl.c check/peers.c check/streams.c \
    check/support.c check/support.h check/waits.c
strictness_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
strictness_LDADD = lib/libnccl.so.2 lib/libcuda.so.1 $(CHECK_LIBS) -ldl
endif
