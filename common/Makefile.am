# One shared library, so that both plug-ins see the same state for each device.
plugin_LTLIBRARIES = libompi_nccl_common.la

libompi_nccl_common_la_SOURCES = \
	abi.c abi.h driver.c driver.h export.h gpu.c gpu.h help.c help.h ipc.c ipc.h \
	nccl_library.c nccl_library.h numa.c numa.h parameters.c parameters.h \
	pointer.c pointer.h symbols.c symbols.h topics.c topics.h
libompi_nccl_common_la_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
libompi_nccl_common_la_CFLAGS = $(WARNING_CFLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden -pthread \
	-Wa,-I$(top_srcdir)
libompi_nccl_common_la_LDFLAGS = -avoid-version -Wl,-z,nodelete
libompi_nccl_common_la_LIBADD = $(OPAL_LIBS) $(HWLOC_LIBS) -ldl

$(libompi_nccl_common_la_OBJECTS): help-common.txt

EXTRA_DIST = help-common.txt
