noinst_PROGRAMS = cg

cg_SOURCES = cg.c cg_kernels.h
cg_CPPFLAGS = $(MPI_CPPFLAGS) $(CUDA_CPPFLAGS)
cg_CFLAGS = $(WARNING_CFLAGS)
cg_LDFLAGS = -Wl,--enable-new-dtags
cg_LDADD = cg_kernels.o $(MPI_LIBS) -L$(CUDA_HOME)/lib64 -lcudart_static -lstdc++ -lm -ldl -lpthread -lrt

cg_kernels.o: cg_kernels.cu cg_kernels.h
	$(AM_V_GEN)$(NVCC) $(NVCC_ARCH_FLAGS) -O2 -c -o $@ $(srcdir)/cg_kernels.cu

EXTRA_DIST = README.md cg_kernels.cu compare train.py

# For the bundle: make install-suite suitedir=DIR
install-suite: all
	$(MKDIR_P) '$(suitedir)'
	$(LIBTOOL) --mode=install $(INSTALL_PROGRAM) cg '$(suitedir)'
	$(INSTALL_SCRIPT) $(srcdir)/compare '$(suitedir)'
	$(INSTALL_DATA) $(srcdir)/README.md $(srcdir)/train.py '$(suitedir)'

.PHONY: install-suite
