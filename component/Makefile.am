EXTRA_DIST = help-accelerator-cuda.txt

if HAVE_ACCELERATOR
AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden -pthread -Wa,-I$(top_srcdir)

# What needs neither Open MPI nor CUDA; the unit tests link it too.
noinst_LTLIBRARIES = libaccelerator_logic.la
libaccelerator_logic_la_SOURCES = placement.c placement.h rendezvous.c rendezvous.h

plugin_LTLIBRARIES = mca_accelerator_cuda.la
mca_accelerator_cuda_la_SOURCES = \
	accelerator_cuda.c copy.c device.c entries.h memory.c \
	report.c report.h selection.c settings.c settings.h streams.c
# Open MPI unloads the plug-in after each session, yet keeps pointers into it.
mca_accelerator_cuda_la_LDFLAGS = -module -avoid-version -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN'
mca_accelerator_cuda_la_LIBADD = libaccelerator_logic.la $(top_builddir)/messages/libompi_nccl_messages.la \
	$(top_builddir)/compat/libtransports.la \
	$(top_builddir)/runtime/libompi_nccl_runtime.la $(OMPI_LIBS) $(OPAL_LIBS) $(HWLOC_LIBS) -ldl

report.lo: help-accelerator-cuda.txt
endif
