noinst_PROGRAMS = cg stencil

AM_CPPFLAGS = $(MPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS)
AM_LDFLAGS = -Wl,--enable-new-dtags
libraries = $(MPI_LIBS) -L$(CUDA_HOME)/lib64 -lcudart_static -lstdc++ -lm -ldl -lpthread -lrt

cg_SOURCES = cg.c cg_kernels.h
cg_CPPFLAGS = -I$(top_srcdir)/streams/include $(AM_CPPFLAGS)
cg_LDADD = cg_kernels.o $(top_builddir)/streams/libstream.la $(libraries)
cg_DEPENDENCIES = cg_kernels.o $(top_builddir)/streams/libstream.la

stencil_SOURCES = stencil.c stencil_kernels.h
stencil_LDADD = stencil_kernels.o $(libraries)
stencil_DEPENDENCIES = stencil_kernels.o

cg_kernels.o: cg_kernels.cu cg_kernels.h
	$(AM_V_GEN)$(NVCC) $(NVCC_ARCH_FLAGS) -O2 -c -o $@ $(srcdir)/cg_kernels.cu

stencil_kernels.o: stencil_kernels.cu stencil_kernels.h
	$(AM_V_GEN)$(NVCC) $(NVCC_ARCH_FLAGS) -O2 -c -o $@ $(srcdir)/stencil_kernels.cu

EXTRA_DIST = README.md cg_kernels.cu compare stencil_kernels.cu train.py

# For the bundle: make install-suite suitedir=DIR
install-suite: all
	$(MKDIR_P) '$(suitedir)'
	$(LIBTOOL) --mode=install $(INSTALL_PROGRAM) cg stencil '$(suitedir)'
	$(INSTALL_SCRIPT) $(srcdir)/compare '$(suitedir)'
	$(INSTALL_DATA) $(srcdir)/README.md $(srcdir)/train.py '$(suitedir)'

.PHONY: install-suite
