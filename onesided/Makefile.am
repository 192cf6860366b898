if HAVE_ACCELERATOR
AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(LTO_FLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden -fno-plt -pthread

plugin_LTLIBRARIES = mca_osc_cuda.la
mca_osc_cuda_la_SOURCES = \
	access.c access.h \
	back_channel.c back_channel.h \
	batch.c batch.h \
	by_host.c by_host.h \
	by_scratch.c by_scratch.h \
	component.c \
	copies.c copies.h \
	dispatch.c \
	entries.c calls.h \
	epochs.c \
	lower.c lower.h \
	observing.c \
	regions.c regions.h \
	remote.c remote.h \
	server.c server.h \
	service.c service.h \
	together.c together.h \
	updates.c updates.h \
	window.c window.h \
	wire.c wire.h
mca_osc_cuda_la_LDFLAGS = -module -avoid-version -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN'
mca_osc_cuda_la_LIBADD = $(top_builddir)/compat/libosc.la \
	$(top_builddir)/messages/libompi_nccl_messages.la \
	$(top_builddir)/runtime/libompi_nccl_runtime.la $(OMPI_LIBS) $(OPAL_LIBS) -ldl
endif
