EXTRA_DIST = help-accelerator-cuda.txt

if HAVE_ACCELERATOR
AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden -pthread -Wa,-I$(top_srcdir)

# What needs neither Open MPI nor CUDA; the unit tests link it too.
noinst_LTLIBRARIES = libaccelerator_logic.la
libaccelerator_logic_la_SOURCES = placement.c placement.h roll_call.c roll_call.h

plugin_LTLIBRARIES = mca_accelerator_cuda.la
mca_accelerator_cuda_la_SOURCES = \
	accelerator_cuda.c accelerator_cuda.h copy.c device.c entries.h ipc_caches.c memory.c \
	nvml.c nvml.h report.c selection.c single_copy.c smcuda.c streams.c transports.h
# Open MPI unloads the plug-in after each session, yet keeps pointers into it.
mca_accelerator_cuda_la_LDFLAGS = -module -avoid-version -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN'
mca_accelerator_cuda_la_LIBADD = libaccelerator_logic.la \
	$(top_builddir)/common/libompi_nccl_common.la $(OPAL_LIBS) $(HWLOC_LIBS) -ldl

report.lo: help-accelerator-cuda.txt
endif
